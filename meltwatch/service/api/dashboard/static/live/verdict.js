// The verdict of the running or last weld and, for a part, its row of seams.
import { getJson } from "../shell/api.js";
import { createTruncatedText, getElement, setText, skipUnchanged } from "../shell/dom.js";
import { createIndication, formatWeldName } from "../shell/format.js";
import { addListener } from "../shell/live-stream.js";
import { coalesceCalls } from "../shell/scheduling.js";
import { formatDateTime } from "../shell/time.js";
import { getPartIndication, renderSeamRow } from "../weld/seam-row.js";
import { renderIndicator } from "./indicators.js";

const verdictIndicator = getElement("verdict");
/** The displayed weld: `weld_id`, the known fields of its messages, and `hasFailed`. Null if there is none. */
let weld = null;
let wasIdle = false;

const isFailure = (defect) => defect?.kind === "bad" && defect.over_limit;

function describeVerdict({ verdict, part, hasFailed, ended_at, stored, reason }) {
  if (verdict) {
    const detail = [formatDateTime(ended_at), stored === false && "Not stored", reason].filter(Boolean).join(" · ");
    return [getPartIndication(verdict, part), detail];
  }
  // Seam indices are provisional until the end, so the label names none.
  if (hasFailed || part?.seams.some((seam) => seam.verdict === "not_ok")) return [getPartIndication("not_ok"), "Still welding."];
  return [createIndication("idle", "Welding…"), ""];
}

function formatPartTitle({ part_type, rework_seams, seams, seams_found }) {
  const attempt = rework_seams.length ? `${part_type}, rework` : part_type;
  return `${attempt} · seams found: ${seams_found} of ${rework_seams.length || seams.length}`;
}

function renderPart(part) {
  getElement("part").hidden = !part;
  getElement("seam").hidden = Boolean(part);
  if (!part) return;
  setText(getElement("part-title"), formatPartTitle(part));
  renderSeamRow(getElement("seam-row"), part.seams, `/review#${weld.weld_id}`);
}

const renderWeld = skipUnchanged((weld) => {
  const [indication, detail] = weld ? describeVerdict(weld) : [createIndication("idle", "–"), ""];
  verdictIndicator.querySelector("h2").replaceChildren(createTruncatedText(weld ? formatWeldName(weld.weld_id, weld.part_id) : "Verdict"));
  renderIndicator(verdictIndicator, indication);
  Object.assign(verdictIndicator.querySelector("p"), { textContent: detail, title: detail });
  // `part` is undefined until a message about the weld arrives, and null for a single weld.
  if (weld?.part !== undefined) return renderPart(weld.part);
  setText(getElement("part-title"), "Part");
  getElement("seam-row").replaceChildren();
});

const displayWeld = (newWeld) => renderWeld((weld = newWeld));

/** Merge a "weld" or "part" message into the displayed weld. A message about an older weld is ignored. */
function applyMessage(message) {
  if (message.weld_id < weld?.weld_id) return;
  const known = message.weld_id === weld?.weld_id ? weld : {};
  // The start event is published after it is stored, so a "part" message can precede it.
  const part = (message.event === "start" && known.part) || message.part;
  displayWeld({ ...known, ...message, part, hasFailed: known.hasFailed || isFailure(message.defect) });
}

/** Clear an OK verdict as soon as an unmonitored weld is possible, so it is never attributed to a later part. */
function applyLiveStatus({ weld_id, ready, quality }) {
  const beamTurnedOn = wasIdle && quality !== "idle";
  wasIdle = quality === "idle";
  if (weld_id != null && (!weld || weld_id > weld.weld_id)) displayWeld({ weld_id });
  else if (weld?.verdict === "ok" && (beamTurnedOn || !ready)) displayWeld(null);
}

/** Add what the running weld published before this page connected. Stream messages are newer, and take precedence. */
function applyStationStatus({ weld: runningWeld }) {
  if (!runningWeld || runningWeld.weld_id !== weld?.weld_id || weld.verdict) return;
  const hasFailed = weld.hasFailed || runningWeld.defects.some(isFailure);
  displayWeld({ ...runningWeld, ...weld, hasFailed });
}

/** Restore the last stored verdict, unless it is OK: a part may have been welded unmonitored since then. */
const restoreLastVerdict = coalesceCalls(async () => {
  const [record] = (await getJson("/api/welds", { limit: 1 })).welds;
  if (!weld && record?.verdict && record.verdict !== "ok") displayWeld({ ...record, weld_id: record.id });
});

addListener("status", applyLiveStatus);
addListener("weld", applyMessage);
addListener("part", applyMessage);
addListener("stationStatus", applyStationStatus);
addListener("connected", restoreLastVerdict);
addListener("disconnected", () => displayWeld(null));
