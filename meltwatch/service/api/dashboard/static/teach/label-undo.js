// Reverts a change of a weld's labels. A change is `{before, after}`: the weld's labels on either side of it.
import { getJson, postJson, sendJson } from "../shell/api.js";

const isSameLabel = (a, b) => a.start === b.start && a.end === b.end && a.label === b.label;
const subtractLabels = (labels, others) => labels.filter((label) => !others.some((other) => isSameLabel(label, other)));

/** Restore the labels that the change removed, then delete what remains of those it added. It can be retried after an error. */
export async function revertLabelChange(labelsPath, { before, after }) {
  for (const { start, end, label } of subtractLabels(before, after)) await postJson(labelsPath, { start, end, label });
  const addedLabels = subtractLabels(after, before);
  let response = await getJson(labelsPath);
  for (const { id, start, end, label } of subtractLabels(response.labels, before)) {
    const wasAdded = addedLabels.some((added) => added.label === label && added.start <= start && end <= added.end);
    if (wasAdded) response = await sendJson("DELETE", `${labelsPath}/${id}`);
  }
  return response;
}
