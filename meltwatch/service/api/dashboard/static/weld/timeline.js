// The zoomable trace of a stored weld, with a cursor controlled by pointer or keyboard.
// It fetches only the viewport, downsampled to MAX_TRACE_POINTS, so its cost is independent of the weld's length.
import { getJson } from "../shell/api.js";
import { createElement, getElement } from "../shell/dom.js";
import { showError } from "../shell/error-toast.js";
import { coalesceCalls } from "../shell/scheduling.js";
import { SeamChart } from "./chart.js";

const ZOOM_FACTOR = 4;
const MIN_VIEWPORT_FRAMES = 50;
const MAX_TRACE_POINTS = 1000;

const chart = new SeamChart(getElement("chart"));
const scrubber = getElement("scrubber");
let weld = null;
let viewport = null;
let annotations = [];

/** Return the first and last frame index of a weld record. Frames recorded before the start have negative indices. */
export const getFrameRange = ({ recording, frames }) => [Math.min(0, recording?.first_frame ?? 0), Math.max(0, frames - 1)];

/** Return the frame index at the cursor. */
export const getCursorFrame = () => scrubber.valueAsNumber;

/** Call `listener` whenever the user or `moveCursor` moves the cursor. */
export const addCursorListener = (listener) => scrubber.addEventListener("input", listener);

/** Display the full frame range of `loadedWeld`. */
export function openTimeline(loadedWeld) {
  weld = loadedWeld;
  chart.drawSeam(null);
  setViewport(0, Infinity);
}

/** Move the cursor to `targetFrame`, clamped to the weld's frame range. Pan the viewport if necessary. */
export function moveCursor(targetFrame) {
  const [firstFrame, lastFrame] = getFrameRange(weld);
  const frameIndex = Math.min(Math.max(targetFrame, firstFrame), lastFrame);
  if (frameIndex < viewport.start || frameIndex > viewport.end) setViewport(frameIndex, viewport.frameCount);
  scrubber.value = frameIndex;
  scrubber.dispatchEvent(new Event("input"));
}

/** Display `[{start, end, text, className}]` below the trace. `start` and `end` are inclusive frame indices. */
export function setAnnotations(newAnnotations) {
  annotations = newAnnotations;
  const spans = annotations.map(({ start, end, text = "", className = "" }) => {
    const span = createElement("span", { className: `truncate ${className}` }, text);
    const [left, right] = [Math.max(start, viewport.start), Math.min(end, viewport.end) + 1];
    span.hidden = !(left < right);
    span.style.left = `${(100 * (left - viewport.start)) / viewport.frameCount}%`;
    span.style.width = `${(100 * (right - left)) / viewport.frameCount}%`;
    return span;
  });
  getElement("annotations").replaceChildren(...spans);
}

function setViewport(centerFrame, targetFrameCount) {
  const [firstFrame, lastFrame] = getFrameRange(weld);
  const frameCount = Math.min(Math.max(Math.round(targetFrameCount), MIN_VIEWPORT_FRAMES), lastFrame - firstFrame + 1);
  const start = Math.min(Math.max(centerFrame - Math.floor(frameCount / 2), firstFrame), lastFrame - frameCount + 1);
  viewport = { start, end: start + frameCount - 1, frameCount };
  Object.assign(scrubber, { min: viewport.start, max: viewport.end });
  getElement("zoom-in").disabled = frameCount <= MIN_VIEWPORT_FRAMES;
  getElement("zoom-out").disabled = frameCount > lastFrame - firstFrame;
  setAnnotations(annotations);
  renderTrace();
}

const renderTrace = coalesceCalls(async () => {
  const requestedViewport = viewport;
  const query = { start: Math.max(0, viewport.start), end: Math.max(0, viewport.end), points: MAX_TRACE_POINTS };
  const { step, quality: qualities, p_ok } = await getJson(`/api/welds/${weld.id}/trace`, query);
  if (requestedViewport !== viewport) return;
  const getInterval = (firstFrame, frameCount) => ({ startMs: weld.frameToMs(firstFrame), endMs: weld.frameToMs(firstFrame + frameCount) });
  chart.drawSeam({
    ...getInterval(viewport.start, viewport.frameCount),
    speedMmS: weld.speed_mm_s,
    segments: qualities.map((quality, i) => ({ ...getInterval(query.start + i * step, step), quality, pOk: p_ok[i] })),
    defects: weld.defects.map(({ kind, first_frame, last_frame }) => ({ kind, ...getInterval(first_frame, last_frame - first_frame + 1) })),
  });
}, showError);

getElement("zoom-in").onclick = () => setViewport(getCursorFrame(), viewport.frameCount / ZOOM_FACTOR);
getElement("zoom-out").onclick = () => setViewport(getCursorFrame(), viewport.frameCount * ZOOM_FACTOR);
