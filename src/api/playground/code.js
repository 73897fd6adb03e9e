// Shows code. highlight.js finds its tokens, and the elements are made here, so no string is read as markup.

import { href } from "./address.js";
import { make } from "./dom.js";
import dart from "./vendor/dart.js";
import elixir from "./vendor/elixir.js";
import hljs from "./vendor/highlight.js";
import protobuf from "./vendor/protobuf.js";
import scala from "./vendor/scala.js";

/** @typedef {string | {scope?: string, children: Token[]}} Token */
/**
 * @typedef {object} Options
 * @property {string} [language] A name, a file's ending or its path.
 * @property {number | null} [first] The number of the first line.
 * @property {string} [repo] Where a name is looked up when it is clicked.
 * @property {(name: string) => boolean} [isAsked] Whether to mark a name.
 * @property {(line: number) => boolean} [isChosen] Whether to mark a line.
 */

/** Colouring more would hold the page up for seconds. */
const MAX_COLOURED_CHARS = 300_000;
const NAME = /([\p{L}_$][\p{L}\p{N}_$]*)/u;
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
export function code(text, { language = "", first, repo, isAsked, isChosen }) {
  const ending = language.split(/[./]/).pop() ?? "";
  const grammar = text.length <= MAX_COLOURED_CHARS && hljs.getLanguage(ending);
  const tokens = grammar ? hljs.highlight(text, { language: ending })._emitter.rootNode : text;
  const repos = grammar && !NO_SYMBOLS.test(grammar.name) && repo;
  const lines = [make("span", {})];
  for (const [scope, run] of runs(tokens, "")) {
    for (const [index, piece] of run.split("\n").entries()) {
      if (index) lines.push(make("span", {}));
      const names = piece.split(NAME).map((name, place) => {
        if (place % 2 === 0) return name;
        const shown = isAsked?.(name) ? make("mark", {}, name) : name;
        if (!repos || NOT_A_SYMBOL.test(scope)) return shown;
        return make("a", { href: href({ view: "symbol", query: name, repos }), tabIndex: -1, draggable: false }, shown);
      });
      if (piece) lines[lines.length - 1].append(make("span", { className: scope }, names));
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
 * Whether a name holds one of the question's words, so that it can be marked as a whole.
 * @param {string} query
 */
export function askedIn(query) {
  const stem = (/** @type {string} */ word) => word.toLowerCase().replace(/(?<=.{3})(ing|ed|es|s|e)$/, "");
  const words = (/** @type {string} */ text) => text.match(/\p{Lu}?\p{Ll}+|\p{Lu}+(?!\p{Ll})|\p{L}+/gu) ?? [];
  const telling = words(query).filter((word) => word.length > 2 && !FILLERS.has(word.toLowerCase()));
  const asked = new Set(telling.map(stem));
  return (/** @type {string} */ name) => words(name).some((word) => asked.has(stem(word)));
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
