// Keeps a scroll position for each entry of the history. The browser would restore it before the page has come.

history.scrollRestoration = "manual";

let shown = null;
let unreached = null;

// Gives the current entry an identity, which outlives a reload.
function entry() {
  if (!history.state?.entry) history.replaceState({ entry: crypto.randomUUID() }, "");
  return `scroll ${history.state.entry}`;
}

export function rememberScroll() {
  if (shown) sessionStorage.setItem(shown, unreached?.from === scrollY ? unreached.top : scrollY);
}

function scrollBack(top) {
  scrollTo(0, top);
  unreached = scrollY < top - 1 ? { top, from: scrollY } : null;
}

// On a phone, the tabs are wider than the window.
function showCurrentTab() {
  const tab = document.querySelector("#tabs [aria-current]");
  if (!tab) return;
  const [own, all] = [tab.getBoundingClientRect(), tab.parentElement.getBoundingClientRect()];
  tab.parentElement.scrollBy(own.left + own.width / 2 - all.left - all.width / 2, 0);
}

// An entry that was shown before opens where it was left. A new one opens at the top, unless it `stays`.
export function scrollAfterNavigation(stays) {
  showCurrentTab();
  shown = entry();
  unreached = null;
  const remembered = sessionStorage.getItem(shown);
  if (remembered) return scrollBack(Number(remembered));
  if (!stays) scrollTo(0, 0);
  const target = document.getElementById(location.hash.slice(1) || "diff");
  target?.scrollIntoView({ block: "nearest" });
}

// A page may come in steps, as one with a plan does. The way back goes on unless the reader has scrolled.
export function scrollAfterUpdate() {
  if (unreached?.from === scrollY) scrollBack(unreached.top);
  else unreached = null;
}

window.addEventListener("resize", showCurrentTab);
window.addEventListener("pagehide", rememberScroll);
