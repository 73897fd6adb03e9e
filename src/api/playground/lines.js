// The views that list lines: a grep, and a name's definitions and uses.

import { fileAt, link, pinned } from "./address.js";
import { callOf, Refusal } from "./client.js";
import { code } from "./code.js";
import { card, chip, count, make, outside } from "./dom.js";
import { fields } from "./form.js";
import { showReport, showSummary } from "./report.js";

/** @import { Address, Origin } from "./address.js" */
/** @import { View } from "./app.js" */
/** @typedef {Origin & {path: string, line: number, text: string, within?: string | null}} Line */

/** @type {View} */
export const grep = {
  call(address) {
    const { query: pattern, regex, ignore_case, cursor } = address;
    return callOf("grep", { ...scope(address), pattern, regex: !!regex, ignore_case: !!ignore_case, cursor });
  },
  async show(response, address, page) {
    /** @type {Api["GrepReply"]} */
    const reply = await response.json();
    const lines = reply.matches.map((match) => ({ repo: reply.repo, commit: reply.commit, ...match }));
    const isAsked = (/** @type {string} */ name) => name.toLowerCase().includes(address.query.toLowerCase());
    page.append(...byFile(lines, isAsked), ...nextPage(address, reply.next_cursor));
    showReport(reply);
    showSummary(reply, reply.total && count(reply.total, "matching line"));
  },
};

/** @type {View} */
export const symbol = {
  call: (address) => callOf("symbol", { ...scope(address), name: address.query, cursor: address.cursor }),
  async show(response, address, page) {
    /** @type {Api["SymbolReply"]} */
    const reply = await response.json();
    const isAsked = (/** @type {string} */ name) => name === address.query.split(/[.:#]/).pop();
    for (const it of reply.definitions) {
      const place = link(fileAt(it, it.path, it.start_line, it.end_line), `${it.path}:${it.start_line}-${it.end_line}`);
      const header = [
        make("h3", {}, place),
        make("small", {}, pinned(it)),
        chip(it.kind),
        chip(it.truncated && "cut short"),
        outside(it.url, "GitHub"),
      ];
      page.append(
        card(header, code(it.context, { language: it.path, first: it.context_line, repo: pinned(it), isAsked })),
      );
    }
    if (reply.references.length) page.append(make("h2", {}, "Uses, by name"));
    page.append(...byFile(reply.references, isAsked), ...nextPage(address, reply.next_cursor));
    showReport(reply);
    const found = `${count(reply.total_definitions, "definition")} and ${count(reply.total, "use")}`;
    showSummary(reply, reply.total_definitions + reply.total && found);
  },
};

/** @param {Address} address */
function scope(address) {
  const { repos, paths } = fields(address);
  const detail = "`repos` must be one repository, or a pattern such as acme/*";
  if (repos.length !== 1) throw new Refusal({ code: "invalid_request", detail });
  return { repo: repos[0], paths };
}

/**
 * @param {Line[]} lines
 * @param {(name: string) => boolean} isAsked
 */
export function byFile(lines, isAsked) {
  return [...Map.groupBy(lines, (it) => `${pinned(it)} ${it.path}`).values()].map((group) => {
    const [{ path, ...origin }] = group;
    const rows = group.flatMap(({ line, text, within }) => [
      link(fileAt(origin, path, line), String(line)),
      code(text.trim(), { language: path, repo: pinned(origin), isAsked }),
      make("small", {}, within),
    ]);
    const header = [make("h3", {}, link(fileAt(origin, path, group[0].line), path)), make("small", {}, pinned(origin))];
    return card(header, make("div", { className: "lines" }, rows));
  });
}

/**
 * @param {Address} address
 * @param {string | null | undefined} cursor
 */
export function nextPage(address, cursor) {
  return cursor ? [make("p", { className: "more" }, link({ ...address, cursor }, "Next page"))] : [];
}
