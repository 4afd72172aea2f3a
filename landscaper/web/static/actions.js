// Sends what a button asks for, and says what came of it: done, not done, or not known.

import { ask, PROMPT_MS } from "./connection.js";

const TOAST_MS = { done: 8000, error: 24_000 };

const requests = new Map();
let toasting;

// Without a known outcome, the toast stays until it is clicked or replaced.
function toast(text, outcome) {
  const element = Object.assign(document.getElementById("toast"), { className: outcome });
  // What stands in backticks is a command.
  const code = (textContent) => Object.assign(document.createElement("code"), { textContent });
  element.replaceChildren(...text.split(/`([^`\n]+)`/).map((piece, index) => (index % 2 ? code(piece) : piece)));
  element.onclick = () => outcome in TOAST_MS || element.replaceChildren();
  clearTimeout(toasting);
  if (outcome in TOAST_MS) toasting = setTimeout(() => element.replaceChildren(), TOAST_MS[outcome]);
}

// Returns the answer, if one comes. A slow request is not given up, since a confirmation makes its plan once more.
export async function post(address) {
  const earlier = requests.get(address);
  if (earlier && !earlier.isOverdue) return null;
  earlier?.abort();
  const request = new AbortController();
  requests.set(address, request);
  const timer = setTimeout(() => {
    request.isOverdue = true;
    toast("No answer has come yet, so this may or may not have been done. The page keeps waiting.", "unknown");
  }, PROMPT_MS);
  const answer = await ask(address, { method: "POST", signal: request.signal }).catch(() => null);
  clearTimeout(timer);
  if (request.signal.aborted) return null;
  requests.delete(address);
  // A proxy that has given up on the server answers with a 5xx.
  if (!answer || answer.status >= 500) toast("No answer came, so this may or may not have been done.", "unknown");
  else toast(answer.text, answer.ok ? "done" : "error");
  return answer;
}
