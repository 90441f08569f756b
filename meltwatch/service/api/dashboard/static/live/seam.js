// The chart of the running weld. It remains visible until the next weld starts.
import { createTruncatedText, getElement } from "../shell/dom.js";
import { formatWeldName } from "../shell/format.js";
import { addListener } from "../shell/live-stream.js";
import { SeamChart } from "../weld/chart.js";
import { SeamBuffer } from "./seam-buffer.js";

const REDRAW_INTERVAL_MS = 100;

const chart = new SeamChart(getElement("chart"));
let weld = null;
let dirty = false;

/** Return the displayed weld, replacing it first if `weldId` is newer. Return null if `weldId` is older. */
function getOrCreateWeld(weldId) {
  if (!weld || weldId > weld.weld_id) weld = { weld_id: weldId, buffer: new SeamBuffer(), defects: [] };
  dirty = true;
  return weldId === weld.weld_id ? weld : null;
}

/** Return the x-axis length. During a weld it grows by doubling, so the chart is not rescaled on every redraw. */
function getAxisLengthMs({ buffer, expected_ms, duration_ms }) {
  if (duration_ms != null) return Math.max(buffer.endMs, expected_ms ?? 0, 1);
  let lengthMs = 1.25 * (expected_ms ?? 1000);
  while (lengthMs < buffer.endMs) lengthMs *= 2;
  return lengthMs;
}

function renderSeam() {
  dirty = false;
  const title = weld ? `Seam of ${formatWeldName(weld.weld_id, weld.part_id).replace("W", "w")}` : "Seam";
  if (getElement("seam-title").textContent !== title) getElement("seam-title").replaceChildren(createTruncatedText(title));
  chart.drawSeam(
    weld && {
      startMs: 0,
      endMs: getAxisLengthMs(weld),
      inProgress: weld.event !== "end",
      speedMmS: weld.speed_mm_s,
      segments: weld.buffer.segments,
      defects: weld.defects.map(({ kind, start_ms, length_ms }) => ({ kind, startMs: start_ms, endMs: start_ms + length_ms })),
    },
  );
}

addListener("frames", ({ weld_id, frame, weld_ms, quality, p_ok }) => {
  weld_id.forEach((id, i) => id != null && getOrCreateWeld(id)?.buffer.addFrame(frame[i], weld_ms[i], quality[i], p_ok[i]));
});

addListener("weld", (message) => {
  if (!getOrCreateWeld(message.weld_id)) return;
  Object.assign(weld, message);
  if (message.event !== "defect") return;
  // A defect is republished, with the same start_ms, when its length increases.
  weld.defects = [...weld.defects.filter(({ start_ms }) => start_ms !== message.defect.start_ms), message.defect];
});

// A page loaded during a weld has not received its start event.
addListener("stationStatus", ({ weld: runningWeld }) => {
  if (runningWeld && getOrCreateWeld(runningWeld.weld_id) && !weld.started_at) Object.assign(weld, runningWeld);
});

addListener("connected", () => {
  weld = null;
  dirty = true;
});

setInterval(() => dirty && !document.hidden && renderSeam(), REDRAW_INTERVAL_MS);
