// Offers a running Sluice requests at fixed arrival rates, and prints one row for each rate.
//
//   k6 run --quiet -e RATES=100,500,2500 benches/load.js
//
// Other variables: URL (of the route), BODIES (a file of JSON requests, one a line), SECONDS (for each rate), CALLERS
// (the most at once) and API_KEY. `unsent` counts requests that were due while every caller was still waiting.

import exec from "k6/execution";
import http from "k6/http";
import { Counter } from "k6/metrics";

const url = __ENV.URL ?? "http://127.0.0.1:8080/v1/retrieve";
const rates = (__ENV.RATES ?? "100").split(",").map(Number);
const seconds = Number(__ENV.SECONDS ?? 10);
const bodies = open(__ENV.BODIES ?? "requests.jsonl")
  .trim()
  .split(/\r?\n/);
const headers = { Authorization: `Bearer ${__ENV.API_KEY ?? ""}` };

/** Lets the queue of one rate empty before the next begins. */
const REST_SECONDS = 15;
/** Answers that come during the rest would make a long queue look like speed. */
const inTime = new Counter("in_time");

/** @param {number} rate */
const metricsOf = (rate) => ({
  answered: `http_req_duration{scenario:r${rate},status:200}`,
  refused: `http_req_duration{scenario:r${rate},status:503}`,
  sent: `http_req_duration{scenario:r${rate}}`,
  timely: `in_time{scenario:r${rate}}`,
});

/** @type {import("k6/options").Options} */
export const options = {
  discardResponseBodies: true,
  summaryTrendStats: ["count", "med", "p(99)"],
  // k6 reports a tagged metric only if a threshold names it.
  thresholds: Object.fromEntries(rates.flatMap((rate) => Object.values(metricsOf(rate)).map((name) => [name, []]))),
  scenarios: Object.fromEntries(
    rates.map((rate, index) => [
      `r${rate}`,
      {
        executor: "constant-arrival-rate",
        rate,
        duration: `${seconds}s`,
        startTime: `${index * (seconds + REST_SECONDS)}s`,
        gracefulStop: `${REST_SECONDS}s`,
        preAllocatedVUs: Number(__ENV.CALLERS ?? 1500),
      },
    ]),
  ),
};

export default function () {
  const { status } = http.post(url, bodies[exec.scenario.iterationInTest % bodies.length], { headers });
  inTime.add(status === 200 && Date.now() - exec.scenario.startTime <= seconds * 1000);
}

/** @param {{metrics: Record<string, {values: Record<string, number>}>}} summary */
export function handleSummary({ metrics }) {
  const rows = rates.map((rate) => {
    const [answered, refused, sent, timely] = Object.values(metricsOf(rate)).map((name) => metrics[name].values);
    return [
      rate,
      (timely.count / seconds).toFixed(0),
      answered.med.toFixed(1),
      answered["p(99)"].toFixed(1),
      (refused.count / seconds).toFixed(0),
      refused["p(99)"].toFixed(1),
      sent.count - answered.count - refused.count,
      Math.max(0, rate * seconds - sent.count),
    ];
  });
  const head = ["offered/s", "answered/s", "p50 ms", "p99 ms", "refused/s", "p99 ms", "failed", "unsent"];
  return { stdout: [head, ...rows].map((row) => `${row.map((cell) => `${cell}`.padStart(11)).join("")}\n`).join("") };
}
