// Assigns classes to frame ranges of the selected weld. Emits "labelsChanged", with the weld id, after a label is added or deleted.
import { getJson, postJson, sendJson } from "../shell/api.js";
import { createElement, getElement, skipUnchanged } from "../shell/dom.js";
import { createActionHandler } from "../shell/error-toast.js";
import { formatIdentifier } from "../shell/format.js";
import { addListener, emitEvent } from "../shell/live-stream.js";
import { getCursorFrame, moveCursor, setAnnotations } from "../weld/timeline.js";
import { revertLabelChange } from "./label-undo.js";

const form = getElement("label-form");
const newClassDialog = getElement("new-class-dialog");
const newClassForm = newClassDialog.querySelector("form");
const { start: startField, end: endField } = form.elements;
let weld = null;
let undoStack = [];

/** Display the labels of `loadedWeld`, and select the optional range `startFrame` to `endFrame`. */
export function openLabelEditor(loadedWeld, startFrame, endFrame) {
  if (loadedWeld.id !== weld?.id) undoStack = [];
  updateLabelEditor(loadedWeld);
  setSelectedRange(startFrame, endFrame);
}

/** Display the labels of `loadedWeld`, and preserve the selected range. */
export function updateLabelEditor(loadedWeld) {
  weld = loadedWeld;
  renderLabels(weld.labels);
  renderAnnotations();
  getElement("undo").disabled = !undoStack.length;
}

function getSelectedRange() {
  const bounds = [startField.valueAsNumber, endField.valueAsNumber];
  return { start: Math.min(...bounds), end: Math.max(...bounds) };
}

function setSelectedRange(start = "", end = "") {
  [startField.value, endField.value] = [start, end];
  renderAnnotations();
}

function renderAnnotations() {
  const annotations = weld.labels.map(({ start, end, label }) => ({ start, end, text: formatIdentifier(label) }));
  const range = form.checkValidity() ? getSelectedRange() : { start: startField.valueAsNumber, end: startField.valueAsNumber };
  setAnnotations([...annotations, { ...range, className: "selection" }]);
}

function createLabelRow({ id, start, end, label }) {
  const [name, range] = [formatIdentifier(label), `${start} to ${end}`];
  const selectButton = createElement("button", { type: "button", className: "flex-fill" });
  selectButton.append(createElement("span", { className: "truncate" }, name), createElement("small", {}, range));
  selectButton.onclick = () => {
    setSelectedRange(start, end);
    moveCursor(start);
  };
  const removeButton = createElement("button", { type: "button", className: "needs-control", ariaLabel: `Remove ${name}, ${range}` }, "✕");
  removeButton.onclick = createActionHandler(() => changeLabels((labelsPath) => sendJson("DELETE", `${labelsPath}/${id}`)));
  return createElement("div", { className: "row" }, selectButton, removeButton);
}

const renderLabels = skipUnchanged((labels) => {
  const emptyState = createElement("p", { className: "empty-state" }, "No labels on this weld yet.");
  getElement("labels").replaceChildren(...(labels.length ? labels.map(createLabelRow) : [emptyState]));
});

/** Call `sendUpdate` with the weld's labels path and its undo stack, and display the labels in its response. */
async function updateLabels(sendUpdate) {
  const weldId = weld.id; // `weld` may be reassigned during the request.
  const { labels } = await sendUpdate(`/api/welds/${weldId}/labels`, undoStack);
  if (weld.id === weldId) updateLabelEditor({ ...weld, labels });
  emitEvent("labelsChanged", weldId);
}

/** Like `updateLabels`, and push the change onto the undo stack. */
const changeLabels = (sendChange) =>
  updateLabels(async (labelsPath, changes) => {
    const before = (await getJson(labelsPath)).labels; // Another page may have changed the displayed labels.
    const response = await sendChange(labelsPath);
    changes.push({ before, after: response.labels });
    return response;
  });

const undoLastChange = () =>
  updateLabels(async (labelsPath, changes) => {
    const response = await revertLabelChange(labelsPath, changes.at(-1));
    changes.pop();
    return response;
  });

function validateSelectedRange() {
  if (!form.checkValidity()) throw new Error("First choose a stretch: move the cursor, then press From here and To here.");
}

/** `passes` says whether a new class counts as good. */
async function addLabel(label, passes) {
  validateSelectedRange();
  const range = getSelectedRange();
  await changeLabels((labelsPath) => postJson(labelsPath, { ...range, label, passes }));
  // Preserve a range that the user selected during the request.
  const { start, end } = getSelectedRange();
  if (start === range.start && end === range.end) setSelectedRange();
}

function openNewClassDialog() {
  validateSelectedRange();
  newClassForm.reset();
  newClassDialog.showModal();
}

const renderClassButtons = skipUnchanged((classes) => {
  const createButton = (text, className, handler) =>
    createElement("button", { type: "button", className, onclick: createActionHandler(handler) }, text);
  const buttons = classes.map((name) => createButton(formatIdentifier(name), "primary", () => addLabel(name)));
  getElement("class-buttons").replaceChildren(...buttons, createButton("Other…", "", openNewClassDialog));
});

addListener("teachingStatus", ({ classes }) => renderClassButtons(classes));
newClassForm.onsubmit = createActionHandler(() => {
  newClassDialog.close();
  return addLabel(newClassForm.elements.label.value, newClassForm.elements.passes.value === "true");
});
getElement("cancel-new-class").onclick = () => newClassDialog.close();
getElement("undo").onclick = createActionHandler(undoLastChange);
form.oninput = renderAnnotations;
getElement("set-range-start").onclick = () => setSelectedRange(getCursorFrame(), endField.value);
getElement("set-range-end").onclick = () => setSelectedRange(startField.value, getCursorFrame());
getElement("select-all-frames").onclick = () => setSelectedRange(0, weld.frames - 1);
