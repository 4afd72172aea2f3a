// Pans and zooms the graph, by mouse, touch and keyboard.

const MARGIN = 24;
const STEP = 1.25;
// At this scale, a name is 11 pixels high.
const READABLE = 0.85;
const PANS = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };
const ZOOMS = { "+": "in", "=": "in", "-": "out", 0: "fit" };

const camera = { x: 0, y: 0, scale: 1, scope: null, isFitted: true };
const pointers = new Map();
let dragged = false;

const canvas = () => document.getElementById("canvas");
export const selectedNode = () => canvas()?.querySelector(".selected") ?? null;
const isInCanvas = (event) => event.target.closest?.("#canvas");

function move(x, y, scale = camera.scale) {
  Object.assign(camera, { x, y, scale, isFitted: false });
  document.getElementById("scene").style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
}

const pan = (dx, dy) => move(camera.x + dx, camera.y + dy);

function zoom(factor, clientX, clientY) {
  const frame = canvas().getBoundingClientRect();
  const x = (clientX ?? frame.left + frame.width / 2) - frame.left;
  const y = (clientY ?? frame.top + frame.height / 2) - frame.top;
  const scale = Math.min(Math.max(camera.scale * factor, Math.min(camera.scale, 0.02)), 3);
  const ratio = scale / camera.scale;
  move(x - (x - camera.x) * ratio, y - (y - camera.y) * ratio, scale);
}

function fit() {
  const frame = canvas().getBoundingClientRect();
  const { width, height } = canvas().dataset;
  const scale = Math.min((frame.width - 2 * MARGIN) / width, (frame.height - 2 * MARGIN) / height, 1.15);
  move((frame.width - width * scale) / 2, (frame.height - height * scale) / 2, scale);
  camera.isFitted = true;
}

const act = (name) => (name === "fit" ? fit() : zoom(name === "in" ? STEP : 1 / STEP));

// Brings a node's name into view, at a size that can be read.
function reveal(node) {
  const name = node.querySelector(".name");
  const isTiny = camera.scale < READABLE;
  if (isTiny) move(camera.x, camera.y, 1);
  const frame = canvas().getBoundingClientRect();
  const box = name.getBoundingClientRect();
  // The state stands below the name, and the buttons cover the lower edge.
  const room = Math.min(box.left - frame.left, frame.right - box.right, box.top - frame.top, frame.bottom - box.bottom - 3 * MARGIN);
  if (isTiny || room < 0) {
    // An unfolded node may be much wider than the window.
    const body = node.querySelector("rect").getBoundingClientRect();
    const across = body.width < frame.width ? body : box;
    pan(frame.left + frame.width / 2 - across.left - across.width / 2, frame.top + frame.height / 2 - box.bottom);
  }
}

// Runs `update`, which changes the page. A live update leaves the camera alone. After a navigation, the node
// that the reader has used stays in its place, unless the graph was fitted in and is fitted in again.
export function keepingView(isNavigation, update) {
  const anchor = document.activeElement?.closest(".node");
  const before = anchor?.getBoundingClientRect();
  const hadCanvas = Boolean(canvas());
  const wasSelected = selectedNode();
  update();
  if (!canvas()) return;
  const isNew = !hadCanvas || camera.scope !== canvas().dataset.scope;
  if (!isNew && !isNavigation) return;
  camera.scope = canvas().dataset.scope;
  if (isNew || camera.isFitted) {
    fit();
  } else if (anchor?.isConnected) {
    const after = anchor.getBoundingClientRect();
    pan(before.left - after.left, before.top - after.top);
  }
  const selected = selectedNode();
  if (selected && (isNew || selected !== wasSelected || !anchor || anchor === selected)) reveal(selected);
}

document.addEventListener("pointerdown", (event) => {
  dragged = false;
  if (isInCanvas(event) && event.button === 0) pointers.set(event.pointerId, event);
});

document.addEventListener("pointermove", (event) => {
  const last = pointers.get(event.pointerId);
  if (!last || !canvas()) return;
  const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
  // A hand that trembles during a click must not pan.
  if (!dragged && Math.hypot(dx, dy) < 4) return;
  dragged = true;
  pointers.set(event.pointerId, event);
  pan(dx / pointers.size, dy / pointers.size);
  const other = [...pointers.values()].find((each) => each !== event);
  if (other) {
    const distance = (point) => Math.hypot(point.clientX - other.clientX, point.clientY - other.clientY) || 1;
    zoom(distance(event) / distance(last), (event.clientX + other.clientX) / 2, (event.clientY + other.clientY) / 2);
  }
});

for (const name of ["pointerup", "pointercancel"]) {
  document.addEventListener(name, (event) => pointers.delete(event.pointerId));
}

document.addEventListener("dragstart", (event) => isInCanvas(event) && event.preventDefault());

document.addEventListener("click", (event) => {
  // The end of a drag is no click on the node below it. A key press has no `detail`.
  if (dragged && event.detail && isInCanvas(event)) event.preventDefault();
  const button = event.target.closest("[data-zoom]");
  if (button) act(button.dataset.zoom);
}, { capture: true });

document.addEventListener("wheel", (event) => {
  if (!isInCanvas(event)) return;
  event.preventDefault();
  zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), event.clientX, event.clientY);
}, { passive: false });

document.addEventListener("keydown", (event) => {
  if (!isInCanvas(event) || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key in PANS) pan(...PANS[event.key]);
  else if (event.key in ZOOMS) act(ZOOMS[event.key]);
  else return;
  event.preventDefault();
});

document.addEventListener("focusin", (event) => {
  if (event.target.matches("#canvas a:focus-visible")) reveal(event.target.closest(".node"));
});

window.addEventListener("resize", () => canvas() && camera.isFitted && fit());
