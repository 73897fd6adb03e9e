// Builds elements. A string always becomes a text node, so nothing from a repository is ever read as markup.

/** @typedef {Node | string | false | 0 | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Child | Child[])} children
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function field(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/** @param {Child} text */
export function chip(text, tone = "") {
  return text && make("span", { className: `chip ${tone}` }, text);
}

/**
 * @param {Child[]} header
 * @param {...(Child | Child[])} body
 */
export function card(header, ...body) {
  return make("section", { className: "card result" }, make("header", {}, header), ...body);
}

/**
 * A web result's address is a stranger's text too, so only the web's own schemes become links.
 * @param {string | null | undefined} url
 * @param {string} text
 */
export function outside(url, text) {
  return !!url && /^https?:\/\//.test(url) && make("a", { href: url, target: "_blank", rel: "noreferrer" }, text);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun, plural = `${noun}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
}

/**
 * Makes `shown` like `wanted`, and keeps the nodes that are the same. A click that began on one of them still counts.
 * @param {Node} shown
 * @param {Node} wanted
 */
export function update(shown, wanted) {
  const children = [...wanted.childNodes];
  for (const [index, child] of children.entries()) {
    const old = shown.childNodes[index];
    if (!old) shown.appendChild(child);
    else if (old.cloneNode().isEqualNode(child.cloneNode())) update(old, child);
    else old.replaceWith(child);
  }
  for (const extra of [...shown.childNodes].slice(children.length)) extra.remove();
}
