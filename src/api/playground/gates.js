// Draws the gates from /metrics. A balancer may keep that route private; the rest of the page does not need it.

import { byId, make } from "./dom.js";

const PERIOD_MS = 1000;
const RETRY_MS = 30_000;
const SAMPLES = 60;
const SVG = "http://www.w3.org/2000/svg";
const SAMPLE = /^sluice_(in_flight|queue_depth|shed_total)\{.*?gate="(\w+)".*\} (\S+)$/gm;

/** @typedef {Record<string, number>} Reading */
/** @type {Map<string, Reading[]>} */
const history = new Map();

export async function watchGates() {
  let pause = PERIOD_MS;
  if (!document.hidden) {
    const gates = await read().catch(() => new Map());
    byId("gates").hidden = !gates.size;
    byId("gates-note").textContent = gates.size
      ? ""
      : "The queues cannot be shown, because /metrics is not reachable from here.";
    byId("gate-rows").replaceChildren(...[...gates].map(row));
    if (!gates.size) pause = RETRY_MS;
  }
  setTimeout(watchGates, pause);
}

async function read() {
  const response = await fetch("metrics", { signal: AbortSignal.timeout(5 * PERIOD_MS) });
  /** @type {Map<string, Reading>} */
  const gates = new Map();
  for (const [, metric, gate, value] of (await response.text()).matchAll(SAMPLE)) {
    const reading = gates.get(gate) ?? { in_flight: 0, queue_depth: 0, shed_total: 0 };
    reading[metric] += Number(value);
    gates.set(gate, reading);
  }
  return gates;
}

/** @param {[string, Reading]} entry */
function row([gate, reading]) {
  const readings = [...(history.get(gate) ?? []), reading].slice(-SAMPLES);
  history.set(gate, readings);
  const cells = Object.values(reading).map((value) => make("td", { className: value ? "" : "idle" }, String(value)));
  return make("tr", {}, make("th", { scope: "row" }, gate), make("td", {}, chart(readings)), ...cells);
}

/** @param {Reading[]} readings */
function chart(readings) {
  const peak = Math.max(1, ...readings.flatMap((reading) => [reading.in_flight, reading.queue_depth]));
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", `0 0 ${SAMPLES - 1} ${peak}`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("aria-hidden", "true");
  for (const [metric, className] of [
    ["queue_depth", "waiting"],
    ["in_flight", "running"],
  ]) {
    const line = svg.appendChild(document.createElementNS(SVG, "polyline"));
    const points = readings.map((reading, index) => `${SAMPLES - readings.length + index},${peak - reading[metric]}`);
    line.setAttribute("points", points.join(" "));
    line.setAttribute("class", className);
  }
  return svg;
}
