// The toast that reports a failed user action.
import { getElement } from "./dom.js";
import { recordActionClick } from "./double-tap.js";
import { describeError } from "./error-messages.js";

const toast = getElement("error-toast");
toast.querySelector("button").onclick = () => (toast.hidden = true);

/** Display `error` in the toast. */
export function showError(error) {
  toast.querySelector("span").textContent = describeError(error);
  toast.hidden = false;
}

/** Wrap the async `handler`: prevent form submission, ignore a double tap and events while it runs, and display its error. */
export function createActionHandler(handler) {
  let running = false;
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    if (event?.type === "click") recordActionClick(event);
    if (running) return;
    running = true;
    toast.hidden = true;
    try {
      await handler(event);
    } catch (error) {
      showError(error);
    } finally {
      running = false;
    }
  };
}
