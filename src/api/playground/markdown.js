// Shows Markdown. markdown-it finds its tokens, and the elements are made here, so no string is read as markup.

import { code } from "./code.js";
import { make } from "./dom.js";
import markdownIt from "./vendor/markdown-it.js";

/** @typedef {{type: string, tag: string, nesting: number, content: string, info: string, children: Token[] | null}} Token */

/** Links and images stay text: a repository can dictate them to a model, and have them carry off what it read. */
const parser = markdownIt().disable(["link", "image", "autolink", "reference"]);
/** One or more of `[1]`, `[1, 2]` and `[2-4]`. */
const MARKERS = /((?:\[\d[\d, –-]{0,50}\])+)/;
const SPACED = /[^\s=] \[[1-9]\d?\]/;
const END_OF_CLAUSE = /^([.,;:!?]+(\s|$)| *$)/;

/**
 * @param {string} text
 * @param {number} [contexts] How many there are to cite.
 */
export function markdown(text, contexts = 0) {
  const isSpaced = SPACED.test(text.replace(/```.*?(```|$)|`[^`\n]*`/gs, "``"));
  /** @type {HTMLElement[]} */
  const open = [make("div", { className: "prose" })];
  const add = (/** @type {Token} */ { type, tag, nesting, content, info, children }, /** @type {unknown} */ start) => {
    const parent = open[open.length - 1];
    if (nesting > 0) open.push(parent.appendChild(Object.assign(document.createElement(tag), start && { start })));
    else if (nesting < 0) open.pop();
    else if (children) for (const child of children) add(child, null);
    else if (type === "code_inline") parent.append(make("code", {}, content));
    else if (tag === "code") parent.append(code(content.replace(/\n$/, ""), { language: info.match(/[\w+#.]+/)?.[0] }));
    else if (tag) parent.append(document.createElement(tag));
    else parent.append(...cited(content, contexts, isSpaced));
  };
  for (const token of parser.parse(text, {})) add(token, token.attrGet("start"));
  return open[0];
}

/**
 * @param {string} prose
 * @param {number} contexts
 * @param {boolean} isSpaced Whether the answer puts a space before a citation, as the model is told to.
 */
function cited(prose, contexts, isSpaced) {
  return prose.split(MARKERS).flatMap((part, index, parts) => {
    // The service's rule for `citations`.
    const isIndex = /[\w\])]$/.test(parts[index - 1] ?? "") && (isSpaced || !END_OF_CLAUSE.test(parts[index + 1]));
    if (index % 2 === 0 || isIndex) return part || [];
    return part.split(/(?<=\])/).flatMap((list) => {
      const numbers = list.slice(1, -1).split(/[,–-]/).map(Number);
      if (!numbers.every((number) => number >= 1 && number <= contexts)) return list;
      if (numbers.length === 1) return citation(numbers[0], list);
      return list.split(/(\d+)/).map((piece, place) => (place % 2 ? citation(Number(piece), piece) : piece));
    });
  });
}

/**
 * @param {number} number
 * @param {string} text
 */
function citation(number, text) {
  const onclick = (/** @type {Event} */ event) => {
    // The address's fragment holds the question.
    event.preventDefault();
    document.getElementById(`context-${number}`)?.focus();
  };
  return make("a", { href: `#context-${number}`, className: "citation", onclick }, text);
}
