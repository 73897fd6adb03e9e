// The views that list lines: a grep, and a name's definitions and uses.

import { fileAt, link, pinned } from "./address.js";
import { callOf, Refusal } from "./client.js";
import { code, matches, named } from "./code.js";
import { card, chip, count, make, outside } from "./dom.js";
import { fields } from "./form.js";
import { showProblem, showReport, showSummary } from "./report.js";

/** @import { Address, Origin } from "./address.js" */
/** @import { View } from "./app.js" */
/** @import { Finder } from "./code.js" */
/** @typedef {Origin & {path: string, line: number, text: string, within?: string | null}} Line */

/** The most steps that a regular expression may need on one line, at worst, for its matches to be marked. */
const MAX_REGEX_STEPS = 1e8;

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
    page.append(...byFile(lines, matchesOf(address)), ...nextPage(address, reply.next_cursor));
    showReport(reply);
    showUnused(address);
    showSummary(reply, reply.total && count(reply.total, "matching line"));
  },
};

/** @type {View} */
export const symbol = {
  call: (address) => callOf("symbol", { ...scope(address), name: address.query, cursor: address.cursor }),
  async show(response, address, page) {
    /** @type {Api["SymbolReply"]} */
    const reply = await response.json();
    const find = named(address.query.split(/[.:#]/).pop());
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
        card(header, code(it.context, { language: it.path, first: it.context_line, repo: pinned(it), find })),
      );
    }
    if (reply.references.length) page.append(make("h2", {}, "Uses, by name"));
    page.append(...byFile(reply.references, find), ...nextPage(address, reply.next_cursor));
    showReport(reply);
    showUnused(address);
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

/** @param {Address} address */
function showUnused({ languages }) {
  if (languages) showProblem("partial", "note", "`languages` does not narrow this search; use `paths`, such as `*.py`");
}

/**
 * Finds a grep's matches again, since the reply gives only their lines.
 * @param {Address} address
 * @returns {Finder}
 */
function matchesOf({ query, regex, ignore_case }) {
  const source = regex ? query.replace(/^\(\?i\)/, "") : query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const flags = `g${ignore_case || (regex && source !== query) ? "i" : ""}${regex && /\\p/i.test(source) ? "u" : ""}`;
  // The browser's engine backtracks, so a pattern that the service runs in linear time could freeze the page.
  const syntax = source.replace(/\\p\{\w+\}|\\.|\[(?:\\.|[^\\\]])*\]/gi, "x");
  const [repeats, choices] = [/[*+{]/g, /[?|]/g].map((operator) => syntax.match(operator)?.length ?? 0);
  const isQuick = (/** @type {string} */ line) =>
    !/\)[*+{]/.test(syntax) && line.length ** (repeats + 1) * 2 ** choices <= MAX_REGEX_STEPS;
  try {
    const find = matches(new RegExp(source, flags));
    return (line) => (isQuick(line) ? find(line) : []);
  } catch {
    // Not all of Rust's syntax is JavaScript's.
    return () => [];
  }
}

/**
 * @param {Line[]} lines
 * @param {Finder} find
 */
function byFile(lines, find) {
  return [...Map.groupBy(lines, (it) => `${pinned(it)} ${it.path}`).values()].map((group) => {
    const [{ path, ...origin }] = group;
    const rows = group.flatMap(({ line, text, within }) => {
      // The indent is not shown, but a pattern may match it.
      const indent = text.length - text.trimStart().length;
      const ranges = find(text).map((range) => range.map((at) => at - indent));
      return [
        link(fileAt(origin, path, line), String(line)),
        code(text.trim(), { language: path, repo: pinned(origin), find: () => ranges }),
        make("small", {}, within),
      ];
    });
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
