// The depth model's inputs: their labels and units, and a number field and a slider for each.
import { createElement, getElement } from "../shell/dom.js";
import { roundSignificant } from "../shell/format.js";

const STANDARD_INPUT_LABELS = { fluence_j_cm2: "Fluence", frequency_mhz: "Frequency", speed_mm_s: "Speed" };
const RANGE_LIMIT_TOLERANCE = 5e-6; // As in the API: the relative error of a limit that is printed with 6 digits.

let controls = [];

/** Format `value` to 3 significant digits, followed by `unit`, which may be empty. */
export const formatQuantity = (value, unit) => `${roundSignificant(value)} ${unit}`.trim();

/** Format `name` with the optional `unit` in parentheses: "Depth (µm)". */
export const formatLabel = (name, unit) => (unit ? `${name} (${unit})` : name);

/** Return the label of a model input. A custom column name is returned unchanged, because it includes its unit. */
export const formatInputLabel = ({ name, unit }) =>
  Object.hasOwn(STANDARD_INPUT_LABELS, name) ? formatLabel(STANDARD_INPUT_LABELS[name], unit) : name;

/** Round `value` to `digitCount` significant digits, or more if the input's range is narrow for its magnitude. */
export function roundInputValue({ low, high }, value, digitCount = 6) {
  const ratio = low < high ? Math.max(Math.abs(low), Math.abs(high)) / (high - low) : 1;
  return roundSignificant(value, digitCount + Math.floor(Math.log10(Math.max(ratio, 1))));
}

const formatRange = (input) => `${roundInputValue(input, input.low)} to ${roundInputValue(input, input.high)}`;

/** Create a control for each of `model.inputs`, set to the groove of median depth. Edits call `onChange`. */
export function initializeInputs(model, onChange) {
  controls = model.inputs.map((input, columnIndex) => createControl(input, columnIndex, onChange));
  getElement("settings").replaceChildren(...controls.map(({ container }) => container));
  const rowsByDepth = model.depths.map((_, rowIndex) => rowIndex).sort((a, b) => model.depths[a] - model.depths[b]);
  const medianRow = model.settings[rowsByDepth[rowsByDepth.length >> 1]];
  setSettings(Object.fromEntries(model.inputs.map(({ name }, columnIndex) => [name, medianRow[columnIndex]])));
}

/** Return `{name: value}` for all inputs. An empty or invalid field gives NaN. */
export const getSettings = () => Object.fromEntries(controls.map(({ input, field }) => [input.name, field.valueAsNumber]));

/** Set all controls from `{name: value}`, without calling `onChange`. */
export function setSettings(values) {
  for (const { input, field, slider } of controls) {
    if (Number.isFinite(values[input.name])) field.value = slider.value = values[input.name];
  }
}

/** Return the first validation error in the fields, or null. It names the input's label, not its API field. */
export function findValidationError(allowExtrapolation) {
  for (const { input, field } of controls) {
    const [value, label, { low, high }] = [field.valueAsNumber, formatInputLabel(input), input];
    if (!Number.isFinite(value)) return `${label} needs a number.`;
    const isOutside = value < low - RANGE_LIMIT_TOLERANCE * Math.abs(low) || value > high + RANGE_LIMIT_TOLERANCE * Math.abs(high);
    if (isOutside && !allowExtrapolation) return `${label} is outside the measured range of ${formatRange(input)}.`;
  }
  return null;
}

/** Round `value` to about 1% of the range, or a pass count to an integer, and clamp it to the range. */
function quantizeSliderValue(input, value) {
  return Math.min(input.high, Math.max(input.low, input.role === "passes" ? Math.round(value) : roundInputValue(input, value, 3)));
}

function createControl(input, columnIndex, onChange) {
  const title = formatInputLabel(input);
  const field = createElement("input", { id: `setting-${columnIndex}`, name: `set.${input.name}`, type: "number", step: "any" });
  const slider = createElement("input", { type: "range", min: input.low, max: input.high, step: "any", ariaLabel: `Slide ${title}` });
  field.oninput = () => {
    slider.value = field.value;
    onChange();
  };
  slider.oninput = () => {
    field.value = quantizeSliderValue(input, slider.valueAsNumber);
    onChange();
  };
  const label = createElement("label", { htmlFor: field.id }, `${title}: ${formatRange(input)}`);
  return { input, field, slider, container: createElement("div", { className: "setting" }, label, field, slider) };
}
