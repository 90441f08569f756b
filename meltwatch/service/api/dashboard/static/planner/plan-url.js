// Stores the plan in the URL's query string. The plan is the value of every named control on the page.
import { getElement } from "../shell/dom.js";
import { coalesceCalls, sleepMs } from "../shell/scheduling.js";

const MIN_SAVE_INTERVAL_MS = 350; // Safari allows 100 history updates in 30 s.

const getControls = () => [...getElement("planner").querySelectorAll("[name]")];

/** Return the plan as URLSearchParams, without empty fields and unchecked boxes. */
export function readPlan() {
  const controls = getControls().filter(({ type, checked, value }) => (type === "checkbox" ? checked : value !== ""));
  return new URLSearchParams(controls.map(({ name, value }) => [name, value]));
}

/** Set the controls from `plan`. A control keeps its default if `plan` has no valid value for it. */
export function applyPlan(plan) {
  for (const control of getControls()) {
    if (control.type === "checkbox") {
      control.checked = plan.getAll(control.name).includes(control.value);
    } else if (plan.has(control.name)) {
      const defaultValue = control.value;
      control.value = plan.get(control.name);
      if (control.value === "") control.value = defaultValue;
    }
  }
}

/** Write the plan to the URL, without adding a history entry. */
export const savePlan = coalesceCalls(async () => {
  history.replaceState(null, "", `?${readPlan()}`);
  await sleepMs(MIN_SAVE_INTERVAL_MS);
});
