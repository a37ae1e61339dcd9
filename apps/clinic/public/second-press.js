// A press can change what lies under it: a dialog closes, or the next patient's button moves up. So the second half
// of a double click, a double tap or a double Enter is dropped, whatever it lands on.
const DOUBLE_PRESS_MS = 500;
const FINGER_WIDTH = 40;

let lastClick = { time: -Infinity };
let lastEnter = -Infinity;

const isRecent = (time) => performance.now() - time < DOUBLE_PRESS_MS;

function drop(event) {
  event.preventDefault();
  event.stopPropagation();
}

function onClick(event) {
  // The keyboard's clicks have no place.
  if (event.detail === 0) return;
  const isNear = Math.hypot(event.x - lastClick.x, event.y - lastClick.y) < FINGER_WIDTH;
  if (isNear && isRecent(lastClick.time)) return drop(event);
  if (event.target.closest('button, a')) lastClick = { x: event.x, y: event.y, time: performance.now() };
}

function onKey(event) {
  if (event.key === 'Enter' && isRecent(lastEnter)) drop(event);
  lastEnter = event.key === 'Enter' ? performance.now() : -Infinity;
}

export function ignoreSecondPresses() {
  document.addEventListener('click', onClick, { capture: true });
  document.addEventListener('keydown', onKey, { capture: true });
  document.addEventListener('input', () => (lastEnter = -Infinity));
}

/** Call it when a press takes effect late: an impatient second one may be on its way. */
export function restartPressTimer() {
  lastClick.time = performance.now();
}
