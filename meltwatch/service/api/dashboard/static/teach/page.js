// Entry point of the Teach page: selects the weld to label, from the suggestions or from all recorded welds.
import { getJson } from "../shell/api.js";
import { createElement, createTruncatedText, getElement, skipUnchanged } from "../shell/dom.js";
import { showError } from "../shell/error-toast.js";
import { formatWeldName } from "../shell/format.js";
import { addListener } from "../shell/live-stream.js";
import { coalesceCalls } from "../shell/scheduling.js";
import { readUrlState, writeUrlState } from "../shell/url-state.js";
import { openPlayer, updatePlayer } from "../weld/player.js";
import { watchSelectedWeld } from "../weld/selection.js";
import { createListItem, highlightSelectedItem, parseFragment, WeldList } from "../weld/weld-list.js";
import { openLabelEditor, updateLabelEditor } from "./label-editor.js";
import "./models.js";
import "./teaching-job.js";

const NO_SELECTION_MESSAGE = "Choose a weld, look at the back of the part, and mark where the weld went through and where it did not.";

const weldList = new WeldList(getElement("welds"));

const loadWelds = () => weldList.loadWelds({ recorded: true }, "No recorded welds yet. Record some under Set-up.");

const renderSuggestions = skipUnchanged(({ suggestions }) => {
  const items = suggestions.map(({ weld_id, start, end, reason }) =>
    createListItem(`${weld_id}/${start}/${end}`, null, `Weld ${weld_id}, ${start} to ${end}`, reason),
  );
  const emptyState = createElement("p", { className: "empty-state" }, "Nothing to suggest.");
  getElement("suggestions").replaceChildren(...(items.length ? items : [emptyState]));
  highlightSelectedItem();
});

const loadSuggestions = async () => renderSuggestions(await getJson("/api/teaching/suggestions"));

const loadActiveTab = coalesceCalls(() => (getElement("welds").hidden ? loadSuggestions() : loadWelds()), showError);

/** Display the tab that the URL selects. */
function restoreTab() {
  const selectedTab = readUrlState().tab === "welds" ? "welds" : "suggestions";
  const isChanged = getElement(selectedTab).hidden;
  for (const tab of ["suggestions", "welds"]) {
    getElement(tab).hidden = tab !== selectedTab;
    getElement(`${tab}-tab`).ariaPressed = String(tab === selectedTab);
  }
  if (isChanged) loadActiveTab();
}

function selectTab(tab) {
  writeUrlState({ tab });
  restoreTab();
  loadActiveTab();
}

function renderWeld(weld, isNewSelection) {
  if (!isNewSelection) {
    updatePlayer(weld);
    return updateLabelEditor(weld);
  }
  const [, startFrame, endFrame] = parseFragment();
  getElement("weld-name").replaceChildren(createTruncatedText(formatWeldName(weld.id, weld.part_id)));
  openPlayer(weld, Math.floor(endFrame == null ? weld.frames / 2 : (startFrame + endFrame) / 2));
  openLabelEditor(weld, startFrame, endFrame);
}

getElement("suggestions-tab").onclick = () => selectTab(null);
getElement("welds-tab").onclick = () => selectTab("welds");
addListener("labelsChanged", (weldId) => (getElement("welds").hidden ? loadActiveTab() : weldList.reloadWeld(weldId).catch(showError)));
addEventListener("popstate", restoreTab);
restoreTab();
addListener("connected", loadActiveTab);
watchSelectedWeld(renderWeld, NO_SELECTION_MESSAGE);
