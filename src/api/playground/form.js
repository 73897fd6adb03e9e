// The form: its fields as an address and back, how each is read, and the credentials, which stay in it.

import { byId, field } from "./dom.js";

/** @import { Address } from "./address.js" */

export const form = /** @type {HTMLFormElement} */ (byId("ask"));
const inputs = /** @type {NodeListOf<HTMLInputElement>} */ (form.querySelectorAll("[name]"));

let asFilled = "";

/**
 * The question keeps the spaces at its ends, which count in a grep.
 * @returns {Address}
 */
export function read() {
  const data = new FormData(form);
  const trimmed = Object.fromEntries([...data.keys()].map((name) => [name, data.getAll(name).join().trim()]));
  return { ...trimmed, query: field("query").value.replace(/^\n+|\n+$/g, "") };
}

/** Whether anything but the credentials has changed since the form was filled. */
export function isEdited() {
  return JSON.stringify(read()) !== asFilled;
}

/** @param {Address} address */
export function fill(address) {
  for (const input of inputs) {
    const value = address[input.name] ?? "";
    if (input.type === "checkbox") input.checked = value.split(",").includes(input.value);
    else input.value = value;
  }
  const set = [...inputs].filter((input) => byId("options").contains(input) && address[input.name]);
  const names = new Set(set.map((input) => input.name));
  byId("options-set").textContent = names.size ? `${names.size} set` : "";
  asFilled = JSON.stringify(read());
}

/** @param {Address} address */
export function fields(address) {
  /** @type {(name: string, item: RegExp) => string[]} */
  const list = (name, item) => (address[name]?.match(item) ?? []).map((it) => it.trim()).filter(Boolean);
  // What is no number is sent as it is, for the service to name the fault.
  const number = (/** @type {string} */ name) => {
    const digits = address[name]?.replace(/[\s,_](?=\d{3})/g, "");
    return /^\d+$/.test(digits) ? Number(digits) : address[name];
  };
  return {
    query: address.query,
    repos: list("repos", /(?:\{[^}]*\}|[^\s,])+/g),
    sources: list("sources", /[^,]+/g),
    mode: address.mode,
    // A comma inside braces belongs to its glob.
    paths: list("paths", /(?:\{[^}]*\}|[^,])+/g),
    languages: list("languages", /[^,]+/g),
    top_n: number("top_n"),
    max_tokens: number("max_tokens"),
    explain: !!address.explain,
  };
}

export function credentials() {
  return { key: field("key").value.trim(), token: field("token").value.trim() };
}

/**
 * What the form calls a field of the API, if it has it.
 * @param {string} name
 */
export function labelOf(name) {
  return [...inputs].find((input) => input.name === name)?.labels?.[0]?.textContent?.trim();
}

/**
 * Says beside its field what is wrong with the key or the token. The service's own words are about headers.
 * @param {string} detail
 */
export function askForCredential(detail) {
  const id = detail.includes("GitHub") ? "token" : "key";
  const ofKey = credentials().key ? "That API key is not known." : "This service needs an API key.";
  byId(`${id}-note`).textContent = id === "key" && /Bearer|not known/.test(detail) ? ofKey : detail;
  /** @type {HTMLDetailsElement} */ (byId("options")).open = true;
  field(id).ariaInvalid = "true";
  field(id).focus();
  byId(`${id}-note`).scrollIntoView({ block: "nearest" });
}

export function clearNotes() {
  for (const id of ["key", "token"]) {
    byId(`${id}-note`).textContent = "";
    field(id).ariaInvalid = null;
  }
}
