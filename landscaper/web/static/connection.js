// Talks to the server, and shows the banner while it does not answer.

// The server answers a held request within 25 seconds, and any other at once.
const HELD_MS = 40_000;
export const PROMPT_MS = 15_000;

const banner = () => document.getElementById("server-lost");

let due = Infinity;

export const isLost = () => !banner().hidden;

// A browser that blocks a site's cookies also refuses it the storage.
export function hasStorage() {
  try {
    return Boolean(localStorage && sessionStorage);
  } catch {
    return false;
  }
}

// Takes the token out of the address, so that the address can be shared. It is this tab's until it has worked.
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  sessionStorage.setItem("token", token);
  history.replaceState(history.state, "", location.pathname + location.search);
}

// Returns the whole answer. All tabs share the stored token, so only one that works may replace it.
export async function ask(address, options) {
  const offered = sessionStorage.getItem("token");
  const token = offered ?? localStorage.getItem("token");
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(address, { ...options, headers });
  const text = await response.text();
  options.signal.throwIfAborted();
  if (offered && (response.ok || response.status === 401)) {
    sessionStorage.removeItem("token");
    if (!response.ok) return ask(address, options);
    localStorage.setItem("token", token);
  }
  const [tag, signIn, wasHeld] = ["ETag", "Sign-In", "Held"].map((name) => response.headers.get(name));
  return { status: response.status, ok: response.ok, tag, signIn, wasHeld, text };
}

// Asks for a page, and returns nothing if the server fails. With a tag, the server waits until the page differs.
export async function askForPage(address, load, tag, signal) {
  // A new request does not put the deadline off, or somebody who keeps clicking would never see the banner.
  due = Math.min(due, Date.now() + (tag ? HELD_MS : PROMPT_MS));
  const silence = new AbortController();
  const timer = setTimeout(() => silence.abort(), HELD_MS);
  const headers = { "Page-Load": load, ...(tag && { "If-None-Match": tag }) };
  const answer = await ask(address, { headers, signal: AbortSignal.any([signal, silence.signal]) }).catch(() => null);
  clearTimeout(timer);
  if (signal.aborted) return null;
  due = Infinity;
  banner().hidden = Boolean(answer) && (answer.status < 400 || answer.status === 401);
  return isLost() ? null : answer;
}

export function expectNothing() {
  due = Infinity;
}

setInterval(() => {
  if (Date.now() > due) banner().hidden = false;
}, 1000);
