// Suppresses the second click of a double tap. An action can move another row or button under the finger.
const DOUBLE_TAP_INTERVAL_MS = 500;
const DOUBLE_TAP_RADIUS_PX = 40;

let actionClick = null;

/** Record that the click `event` started an action, so that a repetition of it is ignored. */
export const recordActionClick = (event) => (actionClick = event);

function isRepeatedClick({ timeStamp, detail, target, clientX, clientY }) {
  if (!actionClick || timeStamp - actionClick.timeStamp > DOUBLE_TAP_INTERVAL_MS) return false;
  const isFromKeyboard = detail === 0;
  if (isFromKeyboard) return target === actionClick.target;
  return Math.hypot(clientX - actionClick.clientX, clientY - actionClick.clientY) <= DOUBLE_TAP_RADIUS_PX;
}

function cancelEvent(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

addEventListener("click", (event) => isRepeatedClick(event) && cancelEvent(event), { capture: true });
// A held Enter key generates a click for each key repeat.
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && cancelEvent(event), { capture: true });
