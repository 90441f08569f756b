// The Start and Stop buttons. They send the same weld signals as a PLC.
import { getJson, postJson } from "../shell/api.js";
import { addMissingOptions, createElement, getElement } from "../shell/dom.js";
import { createActionHandler } from "../shell/error-toast.js";
import { formatDuration, formatWeldName, getVerdictIndication } from "../shell/format.js";
import { addListener } from "../shell/live-stream.js";

const form = getElement("recording-form");
const initialText = getElement("recording-status").textContent;
let signalledWeldId = null;
let synchronized = false;

function setSignalledWeld(weldId) {
  signalledWeldId = weldId;
  getElement("start").disabled = weldId != null;
  getElement("stop").disabled = weldId == null;
}

function renderWeldStart({ weld_id, part_id }) {
  setSignalledWeld(weld_id);
  getElement("recording-status").replaceChildren(createElement("b", {}, `● Recording: ${formatWeldName(weld_id, part_id)}`));
}

function renderWeldEnd({ weld_id, part_id, verdict, duration_ms }) {
  setSignalledWeld(null);
  const summary = `${formatWeldName(weld_id, part_id)}: ${formatDuration(duration_ms)}, ${getVerdictIndication(verdict).label}. `;
  getElement("recording-status").replaceChildren(summary, createElement("a", { href: `/teach#${weld_id}` }, "Label it"));
}

/** Display the stored result of `weldId`, whose end event was missed. */
async function restoreWeldEnd(weldId) {
  getElement("recording-status").textContent = initialText;
  const record = await getJson(`/api/welds/${weldId}`).catch(() => null);
  if (record?.verdict && signalledWeldId == null) renderWeldEnd({ ...record, weld_id: weldId });
}

form.onsubmit = createActionHandler(() => postJson("/api/welds/start", Object.fromEntries(new FormData(form))));
getElement("stop").onclick = createActionHandler(() => postJson("/api/welds/stop", { weld_id: signalledWeldId }));

addListener("weld", (message) => {
  if (message.event === "start" && message.signalled) renderWeldStart(message);
  if (message.event === "end" && message.weld_id === signalledWeldId) renderWeldEnd(message);
});

// Weld events may be dropped while disconnected, so resynchronize from the next station status.
addListener("connected", () => (synchronized = false));
addListener("stationStatus", ({ programs, weld, monitoring }) => {
  for (const option of [...form.elements.program.options]) if (!programs.includes(option.value)) option.remove();
  addMissingOptions(form.elements.program, programs);
  if (synchronized) return;
  synchronized = true;
  if (weld?.signalled) return renderWeldStart(weld);
  if (signalledWeldId != null) restoreWeldEnd(signalledWeldId);
  setSignalledWeld(null);
  getElement("start").disabled = !monitoring;
});
