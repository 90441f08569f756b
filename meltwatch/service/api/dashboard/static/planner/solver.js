// The solver form. It requests the fastest settings that reach a target depth.
import { postJson } from "../shell/api.js";
import { getElement, setText } from "../shell/dom.js";
import { getConstraints } from "./constraints.js";
import { formatLabel, formatQuantity, setSettings } from "./inputs.js";

const solutionNotice = getElement("solution");
let pendingRequest = null;

/** Reset the form for `model`. `onChange` is called after a solution is copied into the input controls. */
export function initializeSolver(model, onChange) {
  setText(getElement("target-depth-label"), formatLabel("Depth", model.unit));
  setText(getElement("tolerance-label"), formatLabel("Tolerance ±", model.unit));
  getElement("tolerance").value = model.tolerance;
  getElement("target-depth").value = "";
  getElement("solver").onsubmit = async (event) => {
    event.preventDefault();
    const [depth, tolerance] = ["target-depth", "tolerance"].map((id) => getElement(id).valueAsNumber);
    const request = (pendingRequest = { model: model.name, depth, tolerance, ...getConstraints() });
    renderNotice("Searching…", false);
    const solution = await postJson("/api/depth/solve", request).catch((error) => ({ error }));
    if (pendingRequest !== request) return;
    if (!solution.feasible) return renderNotice(solution.error?.message ?? `No settings fit. ${solution.reason}`, true);
    setSettings(solution.parameters);
    onChange();
    renderNotice(`Found and filled in: ${formatQuantity(solution.depth, solution.unit)}, with its 90% interval within tolerance.`, false);
  };
}

function renderNotice(text, isWarning) {
  setText(solutionNotice, text);
  solutionNotice.classList.toggle("warning", isWarning);
  solutionNotice.hidden = false;
}

/** Hide the solution, and ignore a pending one. Any change to the model, the settings or the form invalidates it. */
export function discardSolution() {
  pendingRequest = null;
  solutionNotice.hidden = true;
}
