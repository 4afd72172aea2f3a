// Makes an element equal to a newer version of itself. What stays keeps its focus, scroll position and selection.

export function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  patchAttributes(old, fresh);
  const value = fresh.value;
  patchChildren(old, fresh);
  // Somebody who is typing is ahead of the server.
  if (old.matches("input, select") && old !== document.activeElement) old.value = value;
}

function patchAttributes(old, fresh) {
  // The server sends no styles, and whether a <details> is open is the reader's choice.
  const isOurs = (name) => name === "style" || name === "open";
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !isOurs(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !isOurs(name)) old.setAttribute(name, value);
  }
}

// Children with an id are matched by it, and the others by their order among those with the same tag.
function patchChildren(old, fresh) {
  const keyOf = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const candidates = Map.groupBy([...old.childNodes].reverse(), keyOf);
  const pairs = [...fresh.childNodes].map((node) => [candidates.get(keyOf(node))?.pop(), node]);
  for (const unused of candidates.values()) unused.forEach((node) => node.remove());
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
    if (kept && !kept.isEqualNode(node)) patch(kept, node);
  }
}
