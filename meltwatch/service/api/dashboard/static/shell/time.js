// Formats times in the station's time zone, which reports and CSV exports also use.
/** `[startS, offsetS]` pairs in ascending order: from Unix time `startS`, local time is UTC + `offsetS`. */
const UTC_OFFSETS = JSON.parse(document.body.dataset.utcOffsets);

const getUtcOffsetS = (timeMs) => (UTC_OFFSETS.findLast(([startS]) => startS * 1000 <= timeMs) ?? UTC_OFFSETS[0])[1];

/** Return a Date whose UTC fields are the station's local time at `timeMs`. */
const shiftToStationTime = (timeMs) => new Date(timeMs + 1000 * getUtcOffsetS(timeMs));

/** Format the ISO 8601 `timestamp` as day, month and 24-hour time, with the year unless it is the current one. */
export function formatDateTime(timestamp) {
  const date = shiftToStationTime(Date.parse(timestamp));
  const year = date.getUTCFullYear() === shiftToStationTime(Date.now()).getUTCFullYear() ? undefined : "numeric";
  const day = date.toLocaleDateString([], { timeZone: "UTC", day: "numeric", month: "short", year });
  return `${day}, ${date.toLocaleTimeString([], { timeZone: "UTC", hourCycle: "h23" })}`;
}

/** Format the station's UTC offset at `timestamp`: "UTC+01:00". */
export function formatUtcOffset(timestamp) {
  const offsetS = getUtcOffsetS(Date.parse(timestamp));
  return `UTC${offsetS < 0 ? "-" : "+"}${new Date(Math.abs(offsetS) * 1000).toISOString().slice(11, 16)}`;
}
