// The page's address says what it shows, so every result can be shared, and Back works. It never holds a key.

import { make } from "./dom.js";

/** @typedef {Record<string, string>} Address */
/** @typedef {{repo?: string | null, commit?: string | null}} Origin */

/** With no scheme, a dot in the host tells a link from a path such as `src/a/b/tree/mod.rs`. */
const LINK =
  /^(?:https?:\/\/|[\w-]+\.)[\w.:-]+\/[\w.-]+\/[\w.-]+\/((?:pull|issues)(?=\/\d)|blob|tree|commit|compare)\/\S*$/;
/** @type {Record<string, string>} */
const VIEW_OF_PAGE = {
  pull: "pull",
  issues: "issue",
  blob: "file",
  tree: "tree",
  commit: "compare",
  compare: "compare",
};

/** @returns {Address} */
export function current() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** @param {Record<string, string | number | null | undefined>} address */
export function href(address) {
  const filled = Object.entries(address).filter(([, value]) => value);
  return `#${new URLSearchParams(filled.map(([name, value]) => [name, String(value)]))}`;
}

/**
 * @param {Parameters<typeof href>[0]} address
 * @param {string} text
 */
export function link(address, text) {
  return make("a", { href: href(address) }, text);
}

/**
 * The repository at the commit that was read, so that what follows a result agrees with it.
 * @param {Origin} origin
 */
export function pinned({ repo, commit }) {
  return [repo, commit?.slice(0, 12)].filter(Boolean).join("@");
}

/**
 * @param {Origin} origin
 * @param {string} path
 * @param {number | null} [first]
 * @param {number | null} [last]
 */
export function fileAt(origin, path, first, last) {
  return { view: "file", repo: pinned(origin), path, first, last };
}

/**
 * What a pasted link or `owner/name#12` points at, if it is a thing to read and no question.
 * @param {string} text
 * @returns {Address | undefined}
 */
export function pointedAt(text) {
  const url = text.replace(/^<(.*)>$/, "$1");
  if (/^[\w.-]+\/[\w.-]+#\d+$/.test(url)) return { view: "pull", url };
  const [, page] = url.match(LINK) ?? [];
  return page ? { view: VIEW_OF_PAGE[page], url } : undefined;
}
