// The controls that restrict the solver and the suggestions: for each input, a checkbox that keeps its value, and bounds.
import { createElement, getElement } from "../shell/dom.js";
import { formatInputLabel, getSettings } from "./inputs.js";

let controls = [];

/** Create the controls for `model.inputs`, with no input restricted. */
export function initializeConstraints(model) {
  controls = model.inputs.map((input) => {
    const title = formatInputLabel(input);
    const checkbox = createElement("input", { type: "checkbox", name: "keep", value: input.name });
    const [min, max] = ["min", "max"].map((limit) =>
      createElement("input", { type: "number", step: "any", name: `${limit}.${input.name}`, placeholder: limit, ariaLabel: `${title}, ${limit}` }));
    const label = createElement("label", { className: "row" }, checkbox, `Keep ${title}`);
    return { name: input.name, checkbox, min, max, label };
  });
  getElement("constraints").replaceChildren(...controls.flatMap(({ label, min, max }) => [label, min, max]));
}

/** Disable the bounds of each kept input, because they do not apply to it. */
export function updateBoundFields() {
  for (const { checkbox, min, max } of controls) min.disabled = max.disabled = checkbox.checked;
}

/** Return the `fixed` and `bounds` fields of a request. JSON encodes an empty bound, NaN, as null. */
export function getConstraints() {
  const [settings, fixed, bounds] = [getSettings(), [], []];
  for (const { name, checkbox, min, max } of controls) {
    if (checkbox.checked) fixed.push([name, settings[name]]);
    else bounds.push([name, { min: min.valueAsNumber, max: max.valueAsNumber }]);
  }
  return { fixed: Object.fromEntries(fixed), bounds: Object.fromEntries(bounds) };
}
