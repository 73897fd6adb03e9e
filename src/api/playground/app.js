// Shows the view that the address names, one request at a time. The form only changes the address.

import { current, href, pointedAt } from "./address.js";
import { file, served, tree } from "./browse.js";
import { asCurl, Refusal, send } from "./client.js";
import { byId, field, make } from "./dom.js";
import { askForCredential, clearNotes, credentials, fill, form, read } from "./form.js";
import { watchGates } from "./gates.js";
import { grep, symbol } from "./lines.js";
import { clearReport, showProblem, showStatus } from "./report.js";
import { answer, retrieve } from "./search.js";
import { issue, pull } from "./threads.js";

/** @import { Address } from "./address.js" */
/** @import { Call } from "./client.js" */
/**
 * @typedef {object} View
 * @property {(address: Address) => Call} call
 * @property {(response: Response, address: Address, page: HTMLElement) => Promise<unknown>} show Gives true if what it
 *   shows will soon change.
 * @property {(address: Address, code: string) => string} [instead] Where to go after a refusal.
 */

/** @type {Record<string, View>} */
const VIEWS = { retrieve, answer, grep, symbol, pull, issue, file, tree, served };
/** A build goes on after its request's deadline, so asking again is all that it takes. */
const MAX_WAITS_FOR_INDEX = 20;
const REFRESH_SECS = 3;
const MAX_KEPT = 20;

let running = new AbortController();
/** Results that a model was paid for, so that Back finds them. @type {Map<string, [string, Node[]][]>} */
const kept = new Map();

/** @param {Address} address */
function viewOf({ view, query }) {
  return Object.hasOwn(VIEWS, view) ? VIEWS[view] : query ? retrieve : served;
}

/** @param {boolean} isAsked The reader pressed a button, as opposed to following a link. */
async function visit(isAsked) {
  running.abort();
  running = new AbortController();
  const [{ signal }, { hash }, address, page] = [running, location, current(), make("div", { className: "stack" })];
  const view = viewOf(address);
  if (!isAsked) fill({ query: address.url, repos: address.repo, ...address });
  clearNotes();
  clearReport();
  showCommand();
  byId("view").replaceChildren(page);
  const usesModel = view === answer || (view === retrieve && !!address.mode);
  setBusy(isAsked || !usesModel);
  // Opening a link must not spend the reader's money.
  if (usesModel && !isAsked) {
    showStatus(`This uses a model. Press ${view === answer ? "Answer" : "Retrieve"} to run it.`);
    for (const [id, nodes] of kept.get(hash) ?? []) byId(id).replaceChildren(...nodes);
    return;
  }
  showStatus("Asking…");
  try {
    while (await view.show(await sendWhenIndexed(view.call(address), signal), address, page)) {
      setBusy(false);
      await sleep(REFRESH_SECS);
    }
    if (usesModel) keep(hash);
  } catch (error) {
    if (!signal.aborted) showFailure(error, view, address);
  }
  if (!signal.aborted) setBusy(false);
}

/**
 * @param {Call} call
 * @param {AbortSignal} signal
 */
async function sendWhenIndexed(call, signal) {
  for (let waits = 0; ; waits++) {
    try {
      return await send(call, credentials(), signal);
    } catch (error) {
      const isIndexing = error instanceof Refusal && error.problem.code === "indexing";
      if (!isIndexing || waits === MAX_WAITS_FOR_INDEX) throw error;
      showStatus("Indexing the repository, which happens once for each commit…");
      await sleep(error.problem.retry_after_secs ?? 1);
    }
  }
}

/** @param {number} secs */
function sleep(secs) {
  return new Promise((resolve) => setTimeout(resolve, secs * 1000));
}

/** @param {string} hash */
function keep(hash) {
  kept.set(
    hash,
    ["status", "sources", "problems", "view"].map((id) => [id, [...byId(id).childNodes]]),
  );
  for (const oldest of [...kept.keys()].slice(0, -MAX_KEPT)) kept.delete(oldest);
}

/**
 * @param {unknown} error
 * @param {View} view
 * @param {Address} address
 */
function showFailure(error, view, address) {
  const unreachable = new Refusal({
    code: "unreachable",
    detail: "Sluice could not be reached, or its reply broke off",
  });
  const { code, detail, retry_after_secs: secs } = (error instanceof Refusal ? error : unreachable).problem;
  const instead = view.instead?.(address, code);
  if (instead) return location.replace(instead);
  if (code !== "unauthorized") showProblem("error", code, detail, secs);
  // On the first screen, the reader may already be typing a question.
  else if (view !== served || credentials().key) askForCredential(detail);
  showStatus(code === "unauthorized" ? "Enter a key under “Options and keys”." : "The request failed.");
}

/** @param {boolean} busy */
function setBusy(busy) {
  byId("results").ariaBusy = String(busy);
  byId("stop").hidden = !busy;
}

function stop() {
  if (byId("stop").hidden) return;
  running.abort();
  setBusy(false);
  showStatus("Stopped.");
  field("query").focus();
}

/**
 * Where a button leads, with the form as it is.
 * @param {string} view
 * @returns {Address}
 */
function addressFor(view) {
  const asked = read();
  const { paths, max_tokens } = asked;
  const pointed = view === "retrieve" && pointedAt(asked.query || asked.repos);
  if (pointed) return { ...pointed, paths, max_tokens };
  if (asked.query) return { view: view === "retrieve" ? "" : view, ...asked };
  return /^[^\s,*]+$/.test(asked.repos) ? { view: "tree", repo: asked.repos } : {};
}

/** After a key was typed, Enter tries again what was refused. */
function addressForEnter() {
  return document.activeElement?.ariaInvalid && location.hash ? current() : addressFor("retrieve");
}

/** @param {Address} address */
function go(address) {
  if (href(address) !== (location.hash || "#")) history.pushState(null, "", href(address));
  fill(read());
  visit(true);
}

function showCommand() {
  const shown = current();
  const address = read().query ? addressFor((shown.query && shown.view) || "retrieve") : shown;
  try {
    byId("command").textContent = asCurl(viewOf(address).call(address), credentials());
  } catch (error) {
    byId("command").textContent = `# ${error instanceof Refusal ? error.problem.detail : error}`;
  }
  byId("copy-note").textContent = "";
}

async function copyCommand() {
  const command = byId("command");
  byId("copied").hidden = false;
  try {
    await navigator.clipboard.writeText(command.textContent ?? "");
    byId("copy-note").textContent = "Copied.";
  } catch {
    // Browsers keep the clipboard from pages served over plain HTTP.
    getSelection()?.selectAllChildren(command);
    byId("copy-note").textContent = "Selected; copy it with Ctrl+C.";
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  go(addressFor(event.submitter?.id ?? "retrieve"));
});
form.addEventListener("keydown", (event) => {
  const isInField = event.target instanceof HTMLInputElement || event.target === field("query");
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !isInField) return;
  event.preventDefault();
  go(event.ctrlKey || event.metaKey ? addressFor("answer") : addressForEnter());
});
form.addEventListener("input", showCommand);
document.addEventListener("keydown", (event) => event.key === "Escape" && stop());
byId("stop").addEventListener("click", stop);
byId("copy").addEventListener("click", copyCommand);
addEventListener("hashchange", () => {
  visit(false);
  scrollTo(0, 0);
});

field("query").focus();
visit(false);
watchGates();
