// The views of a question: its contexts, and an answer above them as it is written.

import { fileAt, link, pinned, pointedAt } from "./address.js";
import { callOf, events, Refusal } from "./client.js";
import { askedIn, code, reveal } from "./code.js";
import { card, chip, count, make, outside, update } from "./dom.js";
import { fields } from "./form.js";
import { markdown } from "./markdown.js";
import { showReport, showStatus, showSummary } from "./report.js";

/** @import { View } from "./app.js" */
/** @typedef {Api["RetrieveReply"]} Found */

/** @type {Record<string, string>} */
const SIGNALS = {
  text: "the question's words in these lines",
  names: "its words in the names that these lines define",
  definition: "these lines define a name in the question",
  neighbour: "the lines before or after match too",
  linked: "these lines define a name that one of the best matches uses",
  trace: "a frame of the question's trace is here, or in this file",
  quote: "a run of the question's words stands in a string",
  copied: "a line or an option that the question quotes is here",
  file: "its words in the whole file",
  path: "its words in the file's name",
  folder: "its words in the file's folders",
  cited: "the question names this file",
  tests: "a test or guide that is named after this file matches",
  phrase: "words that stand together as in the question",
  meaning: "closeness in meaning, where words matched badly",
  rerank: "the reranker's opinion",
  judge: "the model's opinion",
  role: "the kind of file: source, test, guide and so on",
  repeat: "less after a better context from the same file",
  frame: "the place of a stack trace's frame, from 1",
};

/** @type {View} */
export const retrieve = {
  call: (address) => callOf("retrieve", fields(address)),
  async show(response, address, page) {
    /** @type {Found} */
    const reply = await response.json();
    showContexts(reply, address.query, page);
    showSummary(reply, reply.contexts.length && count(reply.contexts.length, "context"));
  },
};

/** @type {View} */
export const answer = {
  call: (address) => callOf("answer", { ...fields(address), stream: true }),
  async show(response, address, page) {
    const article = make("article", { id: "answer-text", className: "card prose", ariaLabel: "Answer" });
    let [text, contexts] = ["", 0];
    for await (const { name, data } of events(response)) {
      if (name === "contexts") {
        contexts = data.contexts.length;
        showContexts(data, address.query, page);
        showStatus("Answering…");
      } else if (name === "delta") {
        text += data.text;
        if (!article.isConnected) page.prepend(article);
        update(article, markdown(text, contexts));
      } else if (name === "error") {
        throw new Refusal(data);
      } else if (name === "done") {
        for (const { number } of data.citations)
          page.querySelector(`#context-${number} small`)?.after(chip("cited") || "");
        showReport(data);
        return showSummary(data, contexts && count(contexts, "context"));
      }
    }
    throw new Refusal({ code: "stream_broken", detail: "the connection ended before the answer did" });
  },
};

/**
 * @param {Found} reply
 * @param {string} query
 * @param {HTMLElement} page
 */
function showContexts(reply, query, page) {
  showReport(reply);
  const signals = new Set(reply.contexts.flatMap((context) => Object.keys(context.signals ?? {})));
  const legend = [...signals].flatMap((name) => [make("dt", {}, name), make("dd", {}, SIGNALS[name] ?? "")]);
  const about = make("summary", {}, "What the signals mean");
  if (signals.size) page.append(make("details", { className: "legend" }, about, make("dl", {}, legend)));
  const frames = framesIn(query, reply.contexts);
  for (const [index, context] of reply.contexts.entries()) {
    const traced = frames.filter(({ paths }) => paths.includes(context.path ?? "")).map(({ line }) => line);
    page.append(
      Object.assign(contextCard(context, index + 1, query, traced, reply), {
        id: `context-${index + 1}`,
        tabIndex: -1,
      }),
    );
  }
  reveal(page);
}

/**
 * @param {Found["contexts"][number]} context
 * @param {number} rank
 * @param {string} query
 * @param {number[]} traced The lines of its file that the question names.
 * @param {Found} reply
 */
function contextCard(context, rank, query, traced, reply) {
  const { url, path, cell, start_line: first, end_line: last } = context;
  const name = path && first ? `${path}:${first}-${last}` : (context.title ?? url ?? "");
  const frame = traced.findLast((line) => first && last && line >= first && line <= last);
  // A cell's lines are not those of its file.
  const lines = cell ? [] : frame ? [frame] : [first, last];
  const opens = path ? fileAt(context, path, ...lines) : context.source === "issues" && pointedAt(url ?? "");
  const searched = (reply.sources.code?.snapshots ?? []).filter((it) => pinned(it) === pinned(context));
  const refs = searched.map(({ repo, ref }) =>
    chip(ref?.startsWith("#") ? link({ view: "pull", url: repo + ref }, `pull request ${ref}`) : ref && `ref ${ref}`),
  );
  const bar = make("span", { className: "bar" });
  bar.style.setProperty("--fill", `${context.score * 100}%`);
  const score = make("strong", { title: "score" }, context.score.toFixed(2));
  const header = [
    make("span", { className: "rank" }, String(rank)),
    make("h3", {}, opens ? link(opens, name) : outside(url, name) || name),
    make("small", {}, pinned(context)),
    ...refs,
    ...[context.source, cell && `cell ${cell}`, context.redacted && "credential masked"].map((it) => chip(it)),
    chip(context.lossy && "not UTF-8"),
    opens && outside(url, "GitHub"),
    make("span", { className: "score" }, `${context.tokens} tokens`, bar, score),
  ];
  const options = { language: path ?? "", first, repo: pinned(context), find: askedIn(query) };
  const text = code(context.context, { ...options, isChosen: (line) => traced.includes(line) });
  text.classList.toggle("wrapped", !path);
  const copies = (context.copies ?? []).flatMap((copy, index) => [
    index ? ", " : "Also in ",
    link(fileAt(copy, copy.path, copy.start_line), `${pinned(copy)} ${copy.path}:${copy.start_line}`),
  ]);
  const signals = Object.entries(context.signals ?? {}).map(([signal, value]) => chip(`${signal} ${value.toFixed(2)}`));
  return card(
    header,
    text,
    copies.length && make("footer", {}, copies),
    signals.length && make("footer", { className: "signals" }, signals),
  );
}

/**
 * The lines that a trace or a compiler's message in the question names, each with the paths that fit it best.
 * @param {string} query
 * @param {Found["contexts"]} contexts
 */
function framesIn(query, contexts) {
  const found = contexts.flatMap(({ path }) => path ?? []);
  const places = query.matchAll(/(?<![^\s"'`(:[])([^\s"'`(:[]+)["']?(?::|\(|:line |, line | on line |#L)(\d+)/g);
  return [...places].map(([, file, line]) => {
    const fits = found.map((path) => sharedEnding(file, path));
    const best = Math.max(1, ...fits);
    return { line: Number(line), paths: found.filter((_, index) => fits[index] === best) };
  });
}

/**
 * How many names two paths end in together. The same name in folders of different names is another file, and gives 0.
 * @param {string} one
 * @param {string} other
 */
function sharedEnding(one, other) {
  const [a, b] = [one, other].map((path) =>
    path
      .split(/[/\\]/)
      .filter((name) => !/^\.*$/.test(name))
      .reverse(),
  );
  const differsAt = a.slice(0, b.length).findIndex((name, depth) => name !== b[depth]);
  if (differsAt < 0) return Math.min(a.length, b.length);
  return differsAt > 1 ? differsAt : 0;
}
