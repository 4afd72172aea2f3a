// Sees to it that the keyboard's focus is never dropped, and that it follows the selection in the graph.

import { selectedNode } from "./camera.js";

const byId = (id) => document.getElementById(id);
const focus = (element) => element?.focus({ preventScroll: true });

// Runs `update`, which changes the page. `isElsewhere` says that the reader has gone to another page.
export function keepingFocus(isNavigation, isElsewhere, update) {
  const outwards = [];
  for (let element = document.activeElement; element && element !== document.body; element = element.parentElement) {
    outwards.push(element);
  }
  const wasSelected = selectedNode();
  const wasInPanel = outwards.includes(byId("panel"));
  update();
  const selected = selectedNode();
  if (isNavigation && selected && selected !== wasSelected) {
    byId("panel").scrollTo(0, 0);
    return focus(byId("panel"));
  }
  if (wasInPanel && !selected && wasSelected?.isConnected) return focus(wasSelected.querySelector("a"));
  // An element loses the focus when it is removed, and also when it is moved.
  if (document.activeElement === document.body) {
    focus(outwards.find((element, depth) => element.isConnected && (!depth || element.hasAttribute("tabindex"))));
  }
  if (isElsewhere && !document.activeElement.closest("#tabs, #top, #toolbar, #stage")) focus(byId("main"));
}
