// Shows code. highlight.js finds its tokens, and the elements are made here, so no string is read as markup.

import { href } from "./address.js";
import { make } from "./dom.js";
import dart from "./vendor/dart.js";
import elixir from "./vendor/elixir.js";
import hljs from "./vendor/highlight.js";
import protobuf from "./vendor/protobuf.js";
import scala from "./vendor/scala.js";

/** @typedef {string | {scope?: string, children: Token[]}} Token */
/** @typedef {(line: string) => number[][]} Finder Gives the start and end of each part to mark, in order. */
/**
 * @typedef {object} Options
 * @property {string} [language] A name, a file's ending or its path.
 * @property {number | null} [first] The number of the first line.
 * @property {string} [repo] Where a name is looked up when it is clicked.
 * @property {Finder} [find]
 * @property {(line: number) => boolean} [isChosen] Whether to mark a line.
 */

/** Colouring more would hold the page up for seconds. */
const MAX_COLOURED_CHARS = 300_000;
/** A longer line is plain text. A browser takes seconds to lay out a minified one as thousands of elements. */
const MAX_LINE_CHARS = 2000;
const NAME = /([\p{L}_$][\p{L}\p{N}_$]*)/gu;
const NOT_A_SYMBOL = /^(comment|string|keyword|literal|number|regexp|doctag|meta)/;
const NO_SYMBOLS = /^(Markdown|JSON|YAML|TOML|HTML|CSS|Plain text|Diff)/;
const FILLERS = new Set(
  "and are can does for from how not that the this was what when where which why with".split(" "),
);

for (const [name, grammar] of Object.entries({ dart, elixir, protobuf, scala })) hljs.registerLanguage(name, grammar);
hljs.registerAliases(["vue", "svelte"], { languageName: "xml" });
hljs.registerAliases(["pyi", "ipynb"], { languageName: "python" });

/**
 * @param {string} text
 * @param {Options} options
 */
export function code(text, { language = "", first, repo, find, isChosen }) {
  const whole = text.split("\n");
  const short = whole.map((line) => (line.length > MAX_LINE_CHARS ? "" : line));
  const [ending, coloured] = [language.split(/[./]/).pop() ?? "", short.join("\n")];
  const grammar = coloured.length <= MAX_COLOURED_CHARS && hljs.getLanguage(ending);
  const tokens = grammar ? hljs.highlight(coloured, { language: ending })._emitter.rootNode : coloured;
  const repos = grammar && !NO_SYMBOLS.test(grammar.name) && repo;
  const lines = whole.map((line, row) => make("span", {}, !short[row] && line));
  const markers = short.map((line) => marker(find?.(line) ?? []));
  let row = 0;
  for (const [scope, run] of runs(tokens, "")) {
    for (const [index, piece] of run.split("\n").entries()) {
      if (index) row++;
      const parts = repos && !NOT_A_SYMBOL.test(scope) ? piece.split(NAME) : [piece];
      const shown = parts.flatMap((part, place) => {
        const marked = markers[row](part);
        if (place % 2 === 0) return marked;
        const address = href({ view: "symbol", query: part, repos: repo });
        return make("a", { href: address, tabIndex: -1, draggable: false }, marked);
      });
      if (piece) lines[row].append(make("span", { className: scope }, shown));
    }
  }
  for (const [index, line] of lines.entries()) {
    line.append("\n");
    if (!first) continue;
    line.dataset.line = String(first + index);
    line.classList.toggle("chosen", !!isChosen?.(first + index));
  }
  return make("pre", { className: "code", tabIndex: 0 }, lines);
}

/**
 * Takes a line part by part, since a match may span several tokens, and marks what falls within the ranges.
 * @param {number[][]} ranges
 */
function marker(ranges) {
  let column = 0;
  return (/** @type {string} */ part) => {
    const [start, end] = [column, column + part.length];
    column = end;
    const inside = ranges.filter(([from, to]) => from < end && to > start).flat();
    const cuts = [0, ...inside.map((at) => Math.max(0, at - start))];
    const pieces = cuts.map((at, place) => part.slice(at, cuts[place + 1]));
    return pieces.map((piece, place) => (place % 2 && piece ? make("mark", {}, piece) : piece));
  };
}

/**
 * @param {RegExp} pattern
 * @param {(match: string) => boolean} [isWanted]
 * @returns {Finder}
 */
export function matches(pattern, isWanted = () => true) {
  return (line) =>
    [...line.matchAll(pattern)].filter(([it]) => isWanted(it)).map((it) => [it.index, it.index + it[0].length]);
}

/** @param {string | undefined} name */
export function named(name) {
  return matches(NAME, (it) => it === name);
}

/**
 * The text in order, each piece with the innermost kind of token that it is in.
 * @param {Token} token
 * @param {string} outer
 * @returns {Generator<[string, string]>}
 */
function* runs(token, outer) {
  if (typeof token === "string") yield [outer, token];
  else for (const child of token.children) yield* runs(child, token.scope?.split(".")[0] ?? outer);
}

/**
 * Finds the whole names that hold one of the question's words.
 * @param {string} query
 */
export function askedIn(query) {
  const stem = (/** @type {string} */ word) => word.toLowerCase().replace(/(?<=.{3})(ing|ed|es|s|e)$/, "");
  const words = (/** @type {string} */ text) => text.match(/\p{Lu}?\p{Ll}+|\p{Lu}+(?!\p{Ll})|\p{L}+/gu) ?? [];
  const telling = words(query).filter((word) => word.length > 2 && !FILLERS.has(word.toLowerCase()));
  const asked = new Set(telling.map(stem));
  return matches(NAME, (name) => words(name).some((word) => asked.has(stem(word))));
}

/**
 * Scrolls each block of code to its first marked line.
 * @param {ParentNode} within
 */
export function reveal(within) {
  for (const block of within.querySelectorAll("pre")) {
    const line = block.querySelector(".chosen");
    if (line instanceof HTMLElement) block.scrollTop = line.offsetTop - block.clientHeight / 3;
  }
}
