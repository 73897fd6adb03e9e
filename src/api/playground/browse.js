// The views of what is there: the repositories that are served, a folder and a file.

import { fileAt, href, link, pinned } from "./address.js";
import { callOf } from "./client.js";
import { code } from "./code.js";
import { card, chip, count, make, outside } from "./dom.js";
import { nextPage } from "./lines.js";
import { showReport, showStatus, showSummary } from "./report.js";

/** @import { Address, Origin } from "./address.js" */
/** @import { View } from "./app.js" */

/** On each side of the lines that a file is opened at. More would make the page slow. */
const MAX_LINES_AROUND = 2500;
const EXAMPLE = { query: "How is the session cookie signed?", repos: "pallets/flask" };
/** @type {Record<string, string>} */
const TONES = { failed: "error", indexing: "partial", ready: "ok" };

/** @type {View} */
export const served = {
  call: ({ cursor }) => ({ route: `v1/repos${cursor ? `?${new URLSearchParams({ cursor })}` : ""}` }),
  async show(response, address, page) {
    /** @type {Api["ReposReply"]} */
    const reply = await response.json();
    const { repos, next_cursor } = reply;
    const inState = Object.keys(TONES).map((state) => repos.filter((it) => it.state === state));
    const rows = inState
      .flat()
      .map((it) => [
        link({ view: "tree", repo: it.repo }, it.repo),
        make("span", {}, chip(it.state, TONES[it.state]), make("small", {}, it.detail && ` ${it.detail}`)),
        it.commit?.slice(0, 7),
        it.files?.toLocaleString("en"),
        it.threads?.toLocaleString("en"),
        it.checked_at && new Date(it.checked_at).toLocaleTimeString(),
      ]);
    const heads = ["repository", "state", "commit", "files", "threads", "checked"];
    const example = make("p", { className: "more" }, "Try ", link(EXAMPLE, EXAMPLE.query), ` in ${EXAMPLE.repos}.`);
    page.replaceChildren(rows.length ? table(heads, rows) : example, ...nextPage(address, next_cursor));
    showReport(reply);
    const counts = inState.filter((group) => group.length).map((group) => `${group.length} ${group[0].state}`);
    showStatus(
      rows.length ? `Served here: ${counts.join(", ")}` : "No repository is watched, so name any that you may read.",
    );
    return repos.some((it) => it.state === "indexing");
  },
};

/** @type {View} */
export const tree = {
  call: ({ repo, path, url }) => callOf("tree", { repo, path, url }),
  async show(response, address, page) {
    /** @type {Api["TreeReply"]} */
    const reply = await response.json();
    const isFolder = (/** @type {{kind: string}} */ entry) => Number(entry.kind === "directory");
    const entries = reply.entries.toSorted((a, b) => isFolder(b) - isFolder(a));
    const items = entries.map((entry) => {
      const [name, view] = [entry.path.split("/").pop(), isFolder(entry) ? "tree" : "file"];
      return make("li", {}, link({ view, repo: pinned(reply), path: entry.path }, name + "/".repeat(isFolder(entry))));
    });
    // Only the service can tell where a link's ref ends and its path begins.
    const folder = address.path ?? entries[0]?.path.replace(/[^/]*$/, "") ?? "";
    page.append(card([crumbs(reply, folder)], make("ul", { className: "entries" }, items)));
    showReport(reply);
    showSummary(reply, count(entries.length, "entry", "entries"));
  },
  // GitHub takes a file after `tree/` too.
  instead: ({ url }, code) => (code === "not_found" && url ? href({ view: "file", url }) : ""),
};

/** @type {View} */
export const file = {
  call(address) {
    const [{ repo, path, url }, [first = 1]] = [address, chosenLines(address)];
    const around = { start_line: Math.max(1, first - MAX_LINES_AROUND), end_line: first + MAX_LINES_AROUND };
    return callOf("file", { repo, path, url, ...around });
  },
  async show(response, address, page) {
    /** @type {Api["FileReply"]} */
    const reply = await response.json();
    const { path, content, start_line: first, end_line: last, total_lines: total } = reply;
    if (reply.kind === "directory") return location.replace(href({ view: "tree", repo: pinned(reply), path }));
    const [from, to = from] = chosenLines(address);
    const isChosen = (/** @type {number} */ line) => line >= from && line <= to;
    const text = code((content ?? "").replace(/\n$/, ""), { language: path, first, repo: pinned(reply), isChosen });
    text.classList.add("whole");
    const marks = [
      reply.kind !== "text" && reply.kind,
      reply.redacted && "credential masked",
      reply.lossy && "not UTF-8",
    ];
    const rest = [
      first && first > 1 && link(fileAt(reply, path, first), "Earlier lines"),
      last && total && last < total && link(fileAt(reply, path, last), "Later lines"),
    ];
    const header = [crumbs(reply, path), ...marks.map((mark) => chip(mark)), ...rest, outside(reply.url, "GitHub")];
    page.append(card(header, content && text));
    page.querySelector(".chosen")?.scrollIntoView({ block: "center" });
    showReport(reply);
    showSummary(reply, total ? `Lines ${first} to ${last} of ${total}` : "No text to show");
  },
};

/**
 * The first line to mark and the last, as far as the address or its link's anchor gives them.
 * @param {Address} address
 */
function chosenLines({ url, first, last }) {
  const lines = url?.match(/#L(\d+)(?:C\d+)?(?:-L?(\d+))?/)?.slice(1) ?? [first, last];
  return lines
    .map(Number)
    .filter(Boolean)
    .toSorted((a, b) => a - b);
}

/**
 * @param {Origin} origin
 * @param {string} path
 */
function crumbs(origin, path) {
  const [repo, names] = [pinned(origin), path.split("/").filter(Boolean)];
  const steps = [repo, ...names].flatMap((name, depth) =>
    depth === names.length ? name : [link({ view: "tree", repo, path: names.slice(0, depth).join("/") }, name), " / "],
  );
  return make("h3", {}, steps);
}

/**
 * @param {string[]} heads
 * @param {import("./dom.js").Child[][]} rows
 */
function table(heads, rows) {
  const head = make("tr", {}, ...heads.map((name) => make("th", { scope: "col" }, name)));
  const body = rows.map((cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell))));
  return make(
    "div",
    { className: "card listing" },
    make("table", {}, make("thead", {}, head), make("tbody", {}, body)),
  );
}
