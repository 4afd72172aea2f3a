// Shows the page at the browser's address and keeps it current. The server renders it and escapes all text.

import { post } from "./actions.js";
import { keepingView } from "./camera.js";
import { askForPage, expectNothing, hasStorage, isLost, takeToken } from "./connection.js";
import { keepingFocus } from "./focus.js";
import { patch } from "./patch.js";
import { rememberScroll, scrollAfterNavigation, scrollAfterUpdate } from "./scroll.js";
import { showTimes } from "./times.js";

const RETRY_MS = 1000;
const TYPING_MS = 120;

const byId = (id) => document.getElementById(id);

let following, typing, load;
let shownAddress = location.pathname + location.search;

// Asks for the page again and again. The server answers when it differs from the one with our tag.
async function follow() {
  following?.abort();
  const { signal } = (following = new AbortController());
  // The first answer comes at once, so a tab that returns from the background soon knows whether it is live.
  let tag = null;
  let earlierTag = null;
  // A browser has six connections for a server, and tabs in the background must not hold them.
  while (!signal.aborted && !(document.hidden && load.isShown)) {
    const answer = await askForPage(`/view${location.pathname}${location.search}`, load.id, tag, signal);
    if (signal.aborted) return;
    if (answer?.status === 401) return answer.signIn ? signIn(answer.signIn) : lock();
    if (answer?.ok) show(answer.text);
    // Replicas that disagree, as when one has lost the cluster, would be asked by turns without a pause.
    const hasFlipped = answer?.ok && !answer.wasHeld && answer.tag === earlierTag;
    [earlierTag, tag] = [tag, isLost() ? null : (answer.tag ?? tag)];
    if (isLost() || hasFlipped) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
  if (!signal.aborted) expectNothing();
}

// The person comes back to this address. Back must not lead here, only to be sent away again.
function signIn(address) {
  byId("page").replaceChildren();
  location.replace(`${address}?${new URLSearchParams({ next: location.pathname + location.search })}`);
}

function lock() {
  if (load.isShown) rememberScroll();
  load.isShown = false;
  byId("locked").hidden = false;
  byId("page").replaceChildren();
  byId("page").className = "";
}

function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("page");
  const isNavigation = !load.isShown;
  load.isShown = true;
  byId("locked").hidden = true;
  showTimes(fresh);
  const address = location.pathname + location.search;
  const isElsewhere = address !== shownAddress && !load.stays;
  shownAddress = address;
  keepingFocus(isNavigation, isElsewhere, () => keepingView(isNavigation, () => patch(byId("page"), fresh)));
  document.title = `${fresh.dataset.title} · Landscaper`;
  if (isNavigation) scrollAfterNavigation(load.stays);
  else scrollAfterUpdate();
}

// With `stays`, the page keeps its scroll position.
function restart(stays = false) {
  takeToken();
  clearTimeout(typing);
  if (load?.isShown) rememberScroll();
  load = { id: crypto.randomUUID(), isShown: false, stays };
  follow();
}

function go(address, { replace = false, stays = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  restart(stays);
}

function submit(form, replace) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  go(form.getAttribute("action") + (query.size ? `?${query}` : ""), { replace, stays: true });
}

async function press({ post: address, then }) {
  const pressedOn = load;
  const answer = await post(address);
  // An answer that comes late must not take the reader away from another page.
  if (load !== pressedOn) return;
  if (answer?.ok && then) go(then, { replace: true });
  // What was shown is outdated. A new load makes a new plan, whichever replica serves it.
  else if (answer?.status === 409) restart(true);
}

document.addEventListener("click", (event) => {
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  const button = event.target.closest("[data-post]");
  const link = event.target.closest("a[href]:not([target])");
  if (button) {
    // The second click of a double click may land on a button that the first has brought up.
    if (event.detail < 2) press(button.dataset);
  } else if (link) {
    event.preventDefault();
    const address = link.getAttribute("href");
    if (address === "#main") byId("main")?.focus();
    else go(address, { stays: link.hasAttribute("data-stays") });
  }
});

document.addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  if (target.type === "search") typing = setTimeout(submit, TYPING_MS, target.form, true);
  else submit(target.form, false);
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  submit(event.target, true);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && byId("deselect")) {
    go(byId("deselect").getAttribute("href"));
  } else if (event.key === "/" && byId("search") && !event.target.matches("input")) {
    event.preventDefault();
    byId("search").focus();
  }
});

window.addEventListener("popstate", () => {
  // A field that has the focus would keep its text.
  if (document.activeElement.matches("input, select")) byId("main").focus({ preventScroll: true });
  restart();
});
// Another tab has stored a token that works.
window.addEventListener("storage", () => byId("locked").hidden || restart());
setInterval(() => showTimes(document), 1000);
if (hasStorage()) {
  document.addEventListener("visibilitychange", follow);
  restart();
} else {
  byId("no-cookies").hidden = false;
}
