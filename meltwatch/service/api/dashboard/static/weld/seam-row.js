// A part as a row of cells, one for each seam.
import { createElement } from "../shell/dom.js";
import { createIndication, getVerdictIndication } from "../shell/format.js";

const STATUS_LABELS = { pending: "Not welded yet", welding: "Welding", missing: "Missing", unmatched: "Not identified" };

/** Return the indication for one element of a part's `seams`. */
export function getSeamIndication({ status, verdict }) {
  const { quality, label } = getVerdictIndication(verdict);
  return createIndication(quality, status === "earlier" ? `${label} in an earlier attempt` : (STATUS_LABELS[status] ?? label));
}

/** Return "seam 7", "seams 7, 9" or "5 seams" for the failed seams of `part`, or "" if none is certain. */
export function formatFailedSeams(part) {
  const indices = part?.failed_seams ?? [];
  if (indices.length > 2) return `${indices.length} seams`;
  return indices.length ? `${indices.length > 1 ? "seams" : "seam"} ${indices.join(", ")}` : "";
}

/** Return the indication for `verdict`, with the failed seams of the optional `part` in its label. */
export function getPartIndication(verdict, part) {
  const { quality, label } = getVerdictIndication(verdict);
  const failedSeams = formatFailedSeams(part);
  return createIndication(quality, failedSeams ? `${label}: ${failedSeams}` : label);
}

function updateSeamCell(cell, seam, href) {
  const { quality, symbol, label } = getSeamIndication(seam);
  const title = `Seam ${seam.index}: ${label}`;
  Object.assign(cell, { href, title, ariaLabel: title });
  Object.assign(cell.dataset, { quality, status: seam.status });
  cell.replaceChildren(createElement("b", {}, String(seam.index)), createElement("span", {}, seam.verdict ? symbol : ""));
}

/** Fill `row` with links to `${weldUrl}/${index}`. Cells are reused, which preserves focus. */
export function renderSeamRow(row, seams, weldUrl) {
  if (row.children.length !== seams.length) row.replaceChildren(...seams.map(() => createElement("a")));
  seams.forEach((seam, i) => updateSeamCell(row.children[i], seam, `${weldUrl}/${seam.index}`));
}
