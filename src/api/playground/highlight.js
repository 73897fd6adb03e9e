// Colours code by the few rules that most languages share, and marks the question's words.

import { make } from "./dom.js";

const KEYWORDS = new Set(
  `abstract and as async await break case catch class const continue def default defer del do elif else elsif end enum
  except export extends false False final finally fn for from func function go if impl implements import in interface is
  lambda let loop match mod module mut namespace new nil None not null or package pass private protected pub public raise
  rescue return static struct super switch throw throws trait true True try type typedef unless use using var void where
  while with yield`.split(/\s+/),
);
const FILLERS = new Set(
  "and are can does for from how not that the this was what when where which why with".split(" "),
);

const STRING = String.raw`"""[^]*?(?:"""|$)|"(?:\\.|[^"\\\n])*"`;
const QUOTED = String.raw`|'(?:\\.|[^'\\\n])*'`;
const SLASHES = String.raw`//.*|/\*[^]*?(?:\*/|$)`;
/** File endings, with their comments and strings. In Rust a lone quote starts a lifetime. */
const FAMILIES = [
  family(/\.(pyi?|ipynb|rb|sh|bash|toml|ya?ml|pl|r)$/i, "#.*", STRING + QUOTED),
  family(/\.rs$/, SLASHES, String.raw`${STRING}|'(?:\\.|[^'\\])'`),
  family(
    /\.([cm]?[jt]sx?|go|java|kt|scala|swift|c|h|cc|[ch]pp|cs|php|dart|json)$/i,
    SLASHES,
    `${STRING}${QUOTED}|\`[^\`]*\``,
  ),
];

/**
 * @param {RegExp} ending
 * @param {string} comment
 * @param {string} string
 */
function family(ending, comment, string) {
  return {
    ending,
    tokens: new RegExp(String.raw`(?<comment>${comment})|(?<string>${string})|(?<number>\b\d[\w.]*)|\w+|[^]`, "g"),
  };
}

/**
 * Matches the start of each telling word, so that "sessions" finds `SessionMixin`.
 * @param {string} query
 */
export function wordsOf(query) {
  const words = (query.toLowerCase().match(/[\p{L}\p{N}_]{3,}/gu) ?? []).filter((word) => !FILLERS.has(word));
  const stems = new Set(words.slice(0, 40).map((word) => word.replace(/(?<=.{3})(ing|ed|es|s)$/, "")));
  const longestFirst = [...stems].sort((a, b) => b.length - a.length);
  return stems.size ? new RegExp(`((?:${longestFirst.join("|")})(?:ing|ed|es|s|e)?)`, "iu") : null;
}

/**
 * The nodes of each line.
 * @param {string} text
 * @param {string} path
 * @param {RegExp | null} words
 */
export function highlight(text, path, words) {
  /** @type {(Node | string)[][]} */
  const lines = [[]];
  for (const [className, token] of tokens(text, path)) {
    token.split("\n").forEach((piece, index) => {
      if (index) lines.push([]);
      const parts = words ? piece.split(words).map((part, at) => (at % 2 ? make("mark", {}, part) : part)) : [piece];
      lines[lines.length - 1].push(...(className ? [make("span", { className }, ...parts)] : parts));
    });
  }
  return lines;
}

/**
 * Pairs of a class and its text. Plain text between them is kept in one piece.
 * @param {string} text
 * @param {string} path
 */
function* tokens(text, path) {
  const pattern = FAMILIES.find(({ ending }) => ending.test(path))?.tokens;
  let plainFrom = 0;
  for (const match of pattern ? text.matchAll(pattern) : []) {
    const className = KEYWORDS.has(match[0])
      ? "keyword"
      : ["comment", "string", "number"].find((name) => match.groups?.[name]);
    if (!className) continue;
    yield ["", text.slice(plainFrom, match.index)];
    yield [className, match[0]];
    plainFrom = match.index + match[0].length;
  }
  yield ["", text.slice(plainFrom)];
}
