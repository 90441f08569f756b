// The alarm bar. It displays the latest unacknowledged alarm on every page.
import { getJson, postJson } from "./api.js";
import { getElement, setText } from "./dom.js";
import { createActionHandler } from "./error-toast.js";
import { addListener } from "./live-stream.js";
import { coalesceCalls } from "./scheduling.js";
import { formatDateTime } from "./time.js";

let latestAlarm = null;
let alarmAtPress = null;
let messageCount = 0;

/** Omit the middle of each word over 32 characters, so that the end of a part id and the reason stay visible. */
const shortenLongWords = (message) => message.replace(/(\S{12})\S{5,}(\S{16})/gu, "$1…$2");

function renderAlarms({ alarms, count }) {
  latestAlarm = alarms[0] ?? null;
  getElement("alarms").classList.toggle("active", Boolean(latestAlarm));
  setText(getElement("alarm-text"), latestAlarm ? `${formatDateTime(latestAlarm.raised_at)} · ${shortenLongWords(latestAlarm.message)}` : "No alarms");
  getElement("alarm-text").title = latestAlarm?.message ?? "";
  getElement("alarm-review").hidden = latestAlarm?.weld_id == null;
  getElement("alarm-review").href = `/review#${latestAlarm?.weld_id}`;
  getElement("acknowledge").hidden = !latestAlarm;
  getElement("acknowledge-all").hidden = count < 2;
  setText(getElement("acknowledge-all"), `Acknowledge all ${count}`);
}

const loadAlarms = coalesceCalls(async () => {
  const messageCountAtRequest = messageCount;
  const response = await getJson("/api/alarms");
  // An "alarms" message received during the request supersedes the response.
  if (messageCount === messageCountAtRequest) renderAlarms(response);
});

/** Make `button` acknowledge the alarm displayed at pointerdown or keydown, not one raised before the click. */
function bindAcknowledgeButton(button, acknowledgeAlarm) {
  button.onpointerdown = button.onkeydown = () => (alarmAtPress = latestAlarm);
  button.onclick = createActionHandler(async () => {
    const alarm = alarmAtPress ?? latestAlarm;
    alarmAtPress = null;
    if (alarm) await acknowledgeAlarm(alarm.id);
    await loadAlarms();
  });
}

bindAcknowledgeButton(getElement("acknowledge"), (id) => postJson(`/api/alarms/${id}/acknowledge`));
bindAcknowledgeButton(getElement("acknowledge-all"), (id) => postJson("/api/alarms/acknowledge", { up_to: id }));
addListener("connected", loadAlarms);
addListener("alarms", (message) => {
  messageCount += 1;
  renderAlarms(message);
});
addListener("disconnected", () => latestAlarm || setText(getElement("alarm-text"), "Alarms are not known"));
