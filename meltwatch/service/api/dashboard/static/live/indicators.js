// The large indicator of the current frame state.
import { createElement, getElement, setText } from "../shell/dom.js";
import { createIndication, formatIndication, getStateIndication } from "../shell/format.js";
import { addListener } from "../shell/live-stream.js";

const FRAME_TIMEOUT_MS = 700;

const stateIndicator = getElement("state");
let stationStatus = null;
let lastFrame = { index: null, receivedAtMs: 0 };
let displayedHint = "";

/** Display `indication` as the colour and the label of `indicator`. */
export function renderIndicator(indicator, indication) {
  const { quality, label } = indication;
  if (indicator.dataset.quality !== quality) indicator.dataset.quality = quality;
  const text = quality === "idle" ? label : formatIndication(indication);
  setText(indicator.querySelector("strong"), text);
  indicator.style.setProperty("--character-count", text.length); // A long label gets a smaller font.
}

/** Record the frame index, and return whether `quality` is "good" with no new frame for FRAME_TIMEOUT_MS. */
function detectStaleFrame({ frame, quality }) {
  if (frame !== lastFrame.index) lastFrame = { index: frame, receivedAtMs: performance.now() };
  return quality === "good" && performance.now() - lastFrame.receivedAtMs > FRAME_TIMEOUT_MS;
}

/** Return `{indication, hint?, link?}` for the status message `status`. */
function describeState(status) {
  if (stationStatus?.monitoring === false) {
    const link = { text: "Open the planner", href: "/planner" };
    return { indication: createIndication("idle", "No camera"), hint: "This station only plans groove depths.", link };
  }
  if (stationStatus && !stationStatus.model && status.state !== "offline") {
    const link = { text: "Set the station up", href: "/setup" };
    return { indication: createIndication("unseen", "No model"), hint: "Welds are recorded, but not judged.", link };
  }
  if (detectStaleFrame(status)) return { indication: createIndication("unseen", "No new frames") };
  if (stationStatus?.veto && status.quality === "good") {
    return { indication: createIndication("unseen", "Not ready"), hint: stationStatus.veto };
  }
  const indication = getStateIndication(status);
  if (!status.ready) return { indication, hint: stationStatus?.reasons[0] ?? "" };
  return { indication, hint: status.state === "unknown" ? "Unlike anything that the model was taught." : "" };
}

function renderState({ indication, hint = "", link = null }) {
  renderIndicator(stateIndicator, indication);
  if (hint === displayedHint) return;
  displayedHint = hint;
  stateIndicator.querySelector("p").replaceChildren(hint, " ", link ? createElement("a", { href: link.href }, link.text) : "");
}

addListener("stationStatus", (response) => (stationStatus = response));
addListener("status", (status) => renderState(describeState(status)));
addListener("disconnected", () => renderState({ indication: createIndication("idle", "No data") }));
