// Shows the view that the address names, one request at a time. The form only changes the address.

import { current, href, pointedAt } from "./address.js";
import { file, served, tree } from "./browse.js";
import { asCurl, Refusal, send } from "./client.js";
import { byId, field, make } from "./dom.js";
import { askForCredential, clearNotes, credentials, fill, form, isEdited, read } from "./form.js";
import { watchGates } from "./gates.js";
import { grep, symbol } from "./lines.js";
import { clearReport, showProblem, showStatus } from "./report.js";
import { answer, retrieve } from "./search.js";
import { compare, issue, pull } from "./threads.js";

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
const VIEWS = { retrieve, answer, grep, symbol, pull, issue, compare, file, tree, served };
/** A build goes on after its request's deadline, so asking again is all that it takes. */
const MAX_WAITS_FOR_INDEX = 20;
const REFRESH_SECS = 3;
const MAX_KEPT = 20;

let running = new AbortController();
/** By the time the page hears of a link or of Back, the address is already the next. @type {Address | undefined} */
let shown;
/** For the pages that were left last, by hash, what puts each back. @type {Map<string, () => void>} */
const kept = new Map();

/** @param {Address} address */
function viewOf({ view, query }) {
  return Object.hasOwn(VIEWS, view) ? VIEWS[view] : query ? retrieve : served;
}

/** @param {Address} address */
function usesModel(address) {
  return viewOf(address) === answer || (viewOf(address) === retrieve && !!address.mode);
}

/** @param {boolean} isAsked The reader pressed a button, as opposed to following a link. */
async function visit(isAsked) {
  leave();
  running = new AbortController();
  const [{ signal }, address, page] = [running, current(), make("div", { className: "stack" })];
  const view = viewOf(address);
  // Only an entry that Back or Forward leads to has a state already.
  const restore = !isAsked && (history.state || usesModel(address)) && kept.get(href(address));
  history.replaceState("visited", "");
  shown = address;
  if (!isAsked) fill({ query: address.url, repos: address.repo, ...address });
  clearNotes();
  clearReport();
  showCommand();
  byId("view").replaceChildren(page);
  // The link that was followed went with its page.
  if (document.activeElement === document.body) byId("results").focus({ preventScroll: true });
  if (restore) return restore();
  if (!isAsked) scrollTo(0, 0);
  if (view !== served) byId("results").scrollIntoView({ block: "nearest" });
  // Opening a link must not spend the reader's money.
  if (usesModel(address) && !isAsked) {
    return showStatus(`This uses a model. Press ${view === answer ? "Answer" : "Retrieve"} to run it.`);
  }
  setBusy(true);
  showStatus("Asking…");
  try {
    while (await view.show(await sendWhenIndexed(view.call(address), signal), address, page)) {
      setBusy(false);
      await sleep(REFRESH_SECS);
    }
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

/** Ends the request, and keeps what it has shown for Back. */
function leave() {
  running.abort();
  if (!byId("stop").hidden) showStatus("Stopped.");
  setBusy(false);
  if (!shown) return;
  kept.delete(href(shown));
  // A failure may pass and the first screen changes, so they are asked for again.
  const hasResults = viewOf(shown) !== served && byId("view").firstChild?.hasChildNodes();
  if (hasResults || usesModel(shown)) kept.set(href(shown), asItIs());
  for (const oldest of [...kept.keys()].slice(0, -MAX_KEPT)) kept.delete(oldest);
}

/** Gives a function that puts the results back as they are now, with their scrolling and focus. */
function asItIs() {
  const parts = ["status", "sources", "problems", "view"].map(byId).map((it) => ({ it, nodes: [...it.childNodes] }));
  const scrolling = [...byId("view").querySelectorAll("pre"), document.documentElement];
  const places = scrolling.map((it) => ({ it, left: it.scrollLeft, top: it.scrollTop }));
  const focused = document.activeElement;
  return () => {
    for (const { it, nodes } of parts) it.replaceChildren(...nodes);
    for (const { it, left, top } of places) it.scrollTo(left, top);
    if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  };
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
  // The form holds only a part of the address of a file, a folder or a thread.
  if (view === "retrieve" && !current().query && !isEdited()) return current();
  const { paths, max_tokens } = asked;
  const query = view === "grep" ? asked.query : asked.query.trim();
  const pointed = view === "retrieve" && pointedAt(query || asked.repos);
  // Under Repositories, a commit or a comparison names a ref.
  if (pointed && (query || pointed.view !== "compare")) return { ...pointed, paths, max_tokens };
  if (query) return { view: view === "retrieve" ? "" : view, ...asked, query };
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
  const { query, view } = current();
  const address = read().query && isEdited() ? addressFor((query && view) || "retrieve") : current();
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
addEventListener("hashchange", () => visit(false));

history.scrollRestoration = "manual";
field("query").focus();
visit(false);
watchGates();
