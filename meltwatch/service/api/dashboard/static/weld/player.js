// Loads a stored weld and displays the frame at the timeline's cursor.
// Frame requests are coalesced, so fast scrubbing fetches only the latest cursor position.
import { getJson, sendRequest } from "../shell/api.js";
import { createElement, getElement } from "../shell/dom.js";
import { describeError } from "../shell/error-messages.js";
import { showError } from "../shell/error-toast.js";
import { createIndication, formatIdentifier, formatIndication, formatPercent, formatSeamDistance } from "../shell/format.js";
import { coalesceCalls, sleepMs } from "../shell/scheduling.js";
import { decodeImage, FrameView } from "./frame-view.js";
import { addCursorListener, getCursorFrame, getFrameRange, moveCursor, openTimeline } from "./timeline.js";

const PLAYBACK_INTERVAL_MS = 40;
const MISSING_RECORDING_MESSAGES = {
  deleted: "The recording was deleted to make room.",
  failed: "The recording could not be written.",
};

const frameView = new FrameView(getElement("frame-view"));
let weld = null;

const isPressed = (buttonId) => getElement(buttonId).ariaPressed === "true";
const setPressed = (buttonId, pressed) => (getElement(buttonId).ariaPressed = String(pressed));

/** Return whether a weld record has a recording that was neither deleted nor failed. */
export const hasRecording = ({ recording }) => recording != null && !(recording.state in MISSING_RECORDING_MESSAGES);

/** Return the weld `record`, extended with `frameToMs(frameIndex)`: ms since beam-on, the time base of defects. */
export async function addTimeBase(record) {
  const { frame, time_ms, quality, state } = await getJson(`/api/welds/${record.id}/trace`);
  const lastTimedIndex = state.findLastIndex((value) => value !== "lost"); // A lost frame has no time of its own.
  const framePeriodMs = (time_ms[lastTimedIndex] - time_ms[0]) / (frame[lastTimedIndex] - frame[0]) || 1;
  // A long weld's trace is downsampled, so a defect's start_ms locates beam-on more precisely.
  const [defect] = record.defects;
  const beamOnFrame = defect ? defect.first_frame - defect.start_ms / framePeriodMs : frame[quality.findIndex((value) => value !== "idle")];
  return { ...record, frameToMs: (frameIndex) => (frameIndex - Math.round(beamOnFrame ?? 0)) * framePeriodMs };
}

/** Display `loadedWeld`, a result of `addTimeBase`, with the cursor at `frameIndex`. */
export function openPlayer(loadedWeld, frameIndex) {
  weld = loadedWeld;
  setPressed("play", false);
  frameView.showPlaceholder("");
  getElement("explain").disabled = !hasRecording(weld);
  getElement("frame-info").textContent = "";
  openTimeline(weld);
  moveCursor(frameIndex);
}

/** Display a newer record of the open weld. Unless its recording has changed, the player is not affected. */
export function updatePlayer(loadedWeld) {
  if (JSON.stringify(loadedWeld.recording) !== JSON.stringify(weld.recording)) openPlayer(loadedWeld, getCursorFrame());
}

/** Return `{bitmap, recordedIndex}` or `{errorMessage}`. `recordedIndex` differs from `frameIndex` if that frame was skipped. */
async function fetchImage(frameIndex) {
  if (!hasRecording(weld)) return { errorMessage: MISSING_RECORDING_MESSAGES[weld.recording?.state] ?? "This weld was not recorded." };
  try {
    const response = await sendRequest(`/api/welds/${weld.id}/frames/${frameIndex}${isPressed("explain") ? "/explanation" : ""}`);
    return { bitmap: await decodeImage(response), recordedIndex: Number(response.headers.get("X-Frame") ?? frameIndex) };
  } catch (error) {
    return { errorMessage: describeError(error) };
  }
}

/** Return the nodes that display the seam position, state and good-frame probability of `frameIndex`. */
async function fetchFrameInfo(frameIndex) {
  if (frameIndex < 0) return ["before the weld"];
  const [{ speed_mm_s, model }, timeMs] = [weld, weld.frameToMs(frameIndex)];
  const trace = await getJson(`/api/welds/${weld.id}/trace`, { start: frameIndex, end: frameIndex });
  const [state, quality] = [trace.state[0], trace.quality[0]];
  if (!state) return ["no frame was taken"];
  const classified = quality === "good" || quality === "bad";
  const badge = createElement("span", { className: "badge" }, formatIndication(createIndication(quality, formatIdentifier(state))));
  badge.dataset.quality = quality;
  return [
    timeMs < 0 ? "before the beam " : `${formatSeamDistance(timeMs, speed_mm_s)} `,
    model ? badge : "",
    classified ? ` chance it is good ${formatPercent(trace.p_ok[0])}` : "",
  ];
}

const renderFrame = coalesceCalls(async () => {
  const [requestedWeld, frameIndex] = [weld, getCursorFrame()];
  const [image, infoNodes] = await Promise.all([fetchImage(frameIndex), fetchFrameInfo(frameIndex)]);
  if (requestedWeld !== weld) return;
  const { bitmap, recordedIndex = frameIndex, errorMessage } = image;
  if (bitmap) frameView.showImage(bitmap);
  else frameView.showPlaceholder(errorMessage);
  const suffix = recordedIndex === frameIndex ? "" : ` · picture ${recordedIndex}`;
  getElement("frame-info").replaceChildren(createElement("b", {}, `Frame ${frameIndex}`), " · ", ...infoNodes, suffix);
}, showError);

/** Advance one frame per PLAYBACK_INTERVAL_MS, until paused or at the last frame. */
async function runPlayback() {
  const [firstFrame, lastFrame] = getFrameRange(weld);
  if (getCursorFrame() >= lastFrame) moveCursor(firstFrame);
  while (isPressed("play") && getCursorFrame() < lastFrame) {
    moveCursor(getCursorFrame() + 1);
    await sleepMs(PLAYBACK_INTERVAL_MS);
  }
  setPressed("play", false);
}

function stepCursor(frameOffset) {
  setPressed("play", false);
  moveCursor(getCursorFrame() + frameOffset);
}

addCursorListener(renderFrame);
getElement("previous-frame").onclick = () => stepCursor(-1);
getElement("next-frame").onclick = () => stepCursor(1);
getElement("play").onclick = () => {
  setPressed("play", !isPressed("play"));
  if (isPressed("play")) runPlayback();
};
getElement("explain").onclick = () => {
  setPressed("explain", !isPressed("explain"));
  renderFrame();
};
