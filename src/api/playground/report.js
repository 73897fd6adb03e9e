// What stands above every view: how the request went, and everything that it missed.

import { byId, chip, count, make } from "./dom.js";
import { labelOf } from "./form.js";

export function clearReport() {
  for (const id of ["sources", "problems"]) byId(id).replaceChildren();
}

/** @param {string} text */
export function showStatus(text) {
  byId("status").textContent = text;
}

/** @param {Api["Report"] & {sources?: Record<string, Api["Report"]>}} reply */
export function showReport(reply) {
  clearReport();
  for (const [source, { outcome }] of Object.entries(reply.sources ?? {})) {
    byId("sources").append(make("li", {}, chip(`${source}: ${outcome.replace("_", " ")}`, outcome)));
  }
  // The reply's `detail` is that of its first gap, and may add to it.
  const [first = { reason: "note", retry_after_secs: null }, ...others] = reply.gaps ?? [];
  for (const { reason, detail, retry_after_secs: secs } of [{ ...first, detail: reply.detail }, ...others]) {
    if (detail) showProblem("partial", reason, detail, secs);
  }
}

/**
 * @param {Api["Report"] & {usage?: Api["Usage"]}} reply
 * @param {string | false | 0} found What there is, unless it is nothing.
 */
export function showSummary({ outcome, usage }, found) {
  const nothing = outcome === "partial" ? "Nothing found, but not everything was searched" : "Nothing matched";
  const facts = [
    found || nothing,
    usage && `${usage.total_ms} ms`,
    usage?.queue_ms && `${usage.queue_ms} ms queued`,
    usage && count(usage.github_calls, "GitHub call"),
    usage?.llm_calls && count(usage.llm_calls, "model call"),
  ];
  showStatus(facts.filter(Boolean).join(" · "));
}

/**
 * @param {string} tone
 * @param {string} reason
 * @param {string} detail
 * @param {number | null} [secs]
 */
export function showProblem(tone, reason, detail, secs) {
  const parts = (secs ? `${detail} (wait ${secs} s)` : detail).split("`");
  const text = parts.map((part, index) => (index % 2 ? (labelOf(part) ?? make("code", {}, part)) : part));
  const subject = make("strong", {}, `${reason.replaceAll("_", " ")}: `);
  byId("problems").append(make("p", { className: `problem ${tone}` }, subject, text));
}
