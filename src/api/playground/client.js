// Calls the API, and writes the same call as a curl command.

/** @typedef {{route: string, body?: Record<string, unknown>}} Call With no body, it is a GET. */
/** @typedef {{key: string, token: string}} Credentials */
/** @typedef {{code: string, detail: string, retry_after_secs?: number}} Problem */

export class Refusal extends Error {
  /** @param {Problem} problem */
  constructor(problem) {
    super(problem.detail);
    this.problem = problem;
  }
}

/**
 * @param {Call} call
 * @param {Credentials} credentials
 * @param {AbortSignal} signal
 */
export async function send({ route, body }, { key, token }, signal) {
  for (const [name, secret] of Object.entries({ "API key": key, "GitHub token": token })) {
    const detail = `the ${name} holds a character that is not ASCII; paste it again`;
    if (/[^ -~]/.test(secret)) throw new Refusal({ code: "unauthorized", detail });
  }
  const headers = new Headers({ "Content-Type": "application/json" });
  if (key) headers.set("Authorization", `Bearer ${key}`);
  if (token) headers.set("X-GitHub-Token", token);
  const response = await fetch(route, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
  if (response.ok) return response;
  // A balancer's own error page is not a problem document.
  const isProblem = response.headers.get("Content-Type") === "application/problem+json";
  const foreign = { code: `HTTP ${response.status}`, detail: "something in front of Sluice refused the request" };
  throw new Refusal(isProblem ? await response.json() : foreign);
}

/**
 * Server-sent events with JSON data. EventSource can neither POST nor send a key.
 * @param {Response} response
 */
export async function* events(response) {
  const reader = /** @type {ReadableStream<BufferSource>} */ (response.body)
    .pipeThrough(new TextDecoderStream())
    .getReader();
  let pending = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const blocks = (pending + read.value).split("\n\n");
    pending = blocks.pop() ?? "";
    for (const block of blocks) {
      const lines = block.split("\n");
      const value = (/** @type {string} */ name) =>
        lines
          .find((line) => line.startsWith(name))
          ?.slice(name.length)
          .trim();
      const data = value("data:");
      if (data) yield { name: value("event:"), data: JSON.parse(data) };
    }
  }
}

/**
 * Secrets are named as variables, so that the command is safe to share.
 * @param {Call} call
 * @param {Credentials} credentials
 */
export function asCurl({ route, body }, { key, token }) {
  const quote = (/** @type {string} */ text) => `'${text.replaceAll("'", "'\\''")}'`;
  const lines = [
    `curl ${body?.stream ? "-N " : ""}${quote(new URL(route, location.href).href)}`,
    key && '-H "Authorization: Bearer $SLUICE_KEY"',
    token && '-H "X-GitHub-Token: $GITHUB_TOKEN"',
    body && "-H 'Content-Type: application/json'",
    body && `-d ${quote(JSON.stringify(body))}`,
  ];
  return lines.filter(Boolean).join(" \\\n  ");
}

/**
 * Fields left empty stay out, so that the service's defaults apply.
 * @param {string} job
 * @param {Record<string, unknown>} fields
 * @returns {Call}
 */
export function callOf(job, fields) {
  const given = Object.entries(fields).filter(([, it]) => (Array.isArray(it) ? it.length : it || it === 0));
  return { route: `v1/${job}`, body: Object.fromEntries(given) };
}
