// The views of a pull request and of an issue, and what is said of a commit or a comparison.

import { fileAt, href, link, pinned } from "./address.js";
import { callOf, Refusal } from "./client.js";
import { code } from "./code.js";
import { card, chip, count, make, outside } from "./dom.js";
import { fields } from "./form.js";
import { nextPage } from "./lines.js";
import { markdown } from "./markdown.js";
import { showProblem, showReport, showSummary } from "./report.js";

/** @import { View } from "./app.js" */

/** About 3,000 lines of diff to a page. */
const PAGE_TOKENS = 60_000;
/** @type {Record<string, string>} */
const TONES = { success: "ok", failure: "error", error: "error", timed_out: "error", pending: "partial" };

/** @type {View} */
export const pull = {
  call(address) {
    const { paths, max_tokens = PAGE_TOKENS } = fields(address);
    return callOf("pull-request", { url: address.url, paths, max_tokens, context_lines: 3, cursor: address.cursor });
  },
  async show(response, address, page) {
    /** @type {Api["PullRequestReply"]} */
    const reply = await response.json();
    const { repo, pr_metadata: pull, ci_cd_results: checks } = reply;
    const head = { repo, commit: pull.head_sha };
    const header = [
      make("h3", {}, `${repo}#${pull.number}: ${pull.title}`),
      chip(pull.merged_at ? "merged" : pull.state),
      make("small", {}, `${pull.head_branch} into ${pull.base_branch}, +${pull.additions} −${pull.deletions}, at`),
      link({ view: "tree", repo: pinned(head) }, pull.head_sha.slice(0, 12)),
      outside(pull.url, "GitHub"),
    ];
    const states = [
      ...checks.check_runs.map((run) => [run.name, run.conclusion ?? run.status]),
      ...checks.statuses.map((status) => [status.context, status.state]),
    ];
    const facts = [
      ...reply.related_issues.map((it) =>
        link({ view: "issue", url: it.url }, `${it.closes ? "Closes " : ""}#${it.issue_number}: ${it.title}`),
      ),
      ...states.map(([name, state]) => chip(`${name}: ${state}`, TONES[state])),
    ];
    const description = pull.description && markdown(pull.description);
    page.append(card(header, description, facts.length && make("footer", { className: "signals" }, facts)));

    for (const { file_path: path, change_type: change, diff, detail, symbols } of reply.file_changes) {
      const name =
        change === "removed" ? path : link(fileAt(head, path, Number(diff?.match(/^@@ \S+ \+(\d+)/m)?.[1])), path);
      const changed = [...symbols.changed, ...symbols.added].map((it) =>
        link({ view: "symbol", query: it.name, repos: pinned(head) }, it.name),
      );
      const hunks = diff?.slice(Math.max(0, diff.indexOf("\n@@") + 1)).trimEnd();
      const text = hunks && code(hunks, { language: "diff" });
      const footer = changed.length && make("footer", { className: "signals" }, "Changes", changed);
      page.append(card([make("h3", {}, name), chip(change), make("small", {}, detail)], text, footer));
    }
    for (const it of reply.interactions) {
      page.append(post(it.author, it.content, "path" in it ? `on ${it.path}` : it.state?.toLowerCase()));
    }
    page.append(...nextPage(address, reply.next_cursor));
    showReport(withoutPaging(reply));
    if (address.paths) showProblem("partial", "note", "only the files that match `paths` are shown; empty it for all");
    showSummary(reply, `${reply.file_changes.length} of ${count(pull.changed_files, "file")}`);
  },
  // `owner/name#12` does not say which kind it is.
  instead: ({ url }, code) => (code === "not_found" && !url.includes("/pull/") ? href({ view: "issue", url }) : ""),
};

/** @type {View} */
export const issue = {
  call: ({ url }) => callOf("issue", { url }),
  async show(response, _, page) {
    /** @type {Api["IssueReply"]} */
    const reply = await response.json();
    // GitHub counts a pull request as an issue too.
    if (/\/pull\/\d+$/.test(reply.url)) return location.replace(href({ view: "pull", url: reply.url }));
    const title = make("h3", {}, `${reply.repo}#${reply.number}: ${reply.title}`);
    const header = [title, ...[reply.state, ...reply.labels].map((it) => chip(it)), outside(reply.url, "GitHub")];
    page.append(card(header, markdown(reply.body)), ...reply.comments.map((it) => post(it.author, it.body)));
    showReport(reply);
    showSummary(reply, count(reply.comments.length, "comment"));
  },
};

/** @type {View} */
export const compare = {
  call() {
    const detail = "the playground does not show a commit or a comparison; give the link to `sluice compare`";
    throw new Refusal({ code: "no_view", detail });
  },
  async show() {},
};

/**
 * A page that leaves the rest to the next has missed nothing.
 * @param {Api["PullRequestReply"]} reply
 */
function withoutPaging(reply) {
  if (!reply.omitted.every((it) => it.reason === "next_page")) return reply;
  const gaps = reply.gaps?.filter((gap) => gap.reason !== "max_tokens");
  return { ...reply, gaps, detail: reply.reason === "max_tokens" ? gaps?.[0]?.detail : reply.detail };
}

/**
 * @param {string | null | undefined} author
 * @param {string} text
 * @param {string} [about]
 */
function post(author, text, about) {
  return card([make("h3", {}, author ?? "ghost"), make("small", {}, about)], text && markdown(text));
}
