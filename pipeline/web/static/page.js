// What both pages use. Text always becomes text nodes, so an event cannot write markup.

const PATIENCE_MS = 12_000;

export const $ = (id) => document.getElementById(id);

export function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

export function showName(pipeline) {
  $("name").textContent = pipeline === "weakstream" ? "" : pipeline;
}

export const count = (value) => (value == null ? "–" : Math.round(value).toLocaleString("en"));

export const percent = (share, digits = 0) =>
  share == null ? "–" : `${(100 * share).toFixed(digits)}%`;

export function relative(time, now = Date.now()) {
  const seconds = (time - now) / 1000;
  const units = [["day", 86400], ["hour", 3600], ["minute", 60]];
  const [unit, size] = units.find(([, s]) => Math.abs(seconds) >= s) ?? ["second", 1];
  return new Intl.RelativeTimeFormat("en", { numeric: "auto" }).format(Math.round(seconds / size), unit);
}

// Throws an error with the server's words, and its status if it answered.
export async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  const options = body && { method: "POST", headers, body: JSON.stringify(body), keepalive: true };
  // A frozen server takes the connection and never answers.
  const response = await fetch(path, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response.json();
  throw Object.assign(new Error(await response.text()), { status: response.status });
}

export const clock = (time, withDay = false) =>
  new Date(time).toLocaleString("en-GB", { hour: "2-digit", minute: "2-digit", ...(withDay && { day: "numeric", month: "short" }) });

// Shows the header's button if the site has a token.
export function offerSignOut(isGuarded, forget = () => {}) {
  $("sign-out").hidden = !isGuarded;
  $("sign-out").onclick = () => call("sign-out", {}).then(forget).then(() => location.reload());
}
