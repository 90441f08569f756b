// Formats states, verdicts and quantities for display.
// An indication is {quality, label, symbol}. The symbol encodes the quality redundantly with its colour.
const QUALITY_SYMBOLS = { good: "✓", bad: "✕", unseen: "?", idle: "–" };
const VERDICT_INDICATIONS = {
  ok: ["good", "OK"],
  not_ok: ["bad", "Not OK"],
  not_decidable: ["unseen", "Not decidable"],
};

/** Return the indication for `quality` ("good", "bad", "unseen" or "idle") and `label`. */
export const createIndication = (quality, label) => ({ quality, label, symbol: QUALITY_SYMBOLS[quality] });

/** Format an indication as its symbol and label: "✓ OK". */
export const formatIndication = ({ symbol, label }) => `${symbol} ${label}`;

/** Return the indication for `verdict`, or "Running" if it is null. */
export const getVerdictIndication = (verdict) => createIndication(...(VERDICT_INDICATIONS[verdict] ?? ["idle", "Running"]));

/** Return the indication for a status message. Quality "good" becomes "Not ready" if `ready` is false. */
export function getStateIndication({ state, quality, ready }) {
  if (quality === "good" && !ready) return createIndication("unseen", "Not ready");
  return createIndication(quality, formatIdentifier(state));
}

/** Convert a snake_case `identifier` to sentence case: "not_penetrated" to "Not penetrated". */
export const formatIdentifier = (identifier) => identifier.charAt(0).toUpperCase() + identifier.slice(1).replaceAll("_", " ");

/** Round `value` to an integer and format it with the locale's digit grouping. */
export const formatInteger = (value) => Math.round(value).toLocaleString();

/** Format `count` followed by `noun`, pluralised unless `count` is 1. */
export const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Round `value` to `digitCount` significant digits. */
export const roundSignificant = (value, digitCount = 3) => Number(value.toPrecision(digitCount));

/** Format `fraction` as a percentage. A value strictly between 0 and 1 is never rounded to 0% or 100%. */
export function formatPercent(fraction, decimalCount = 0) {
  if (fraction == null) return "–";
  const step = 10 ** -decimalCount;
  const percent = fraction > 0 && fraction < 1 ? Math.min(Math.max(fraction * 100, step), 100 - step) : fraction * 100;
  return `${percent.toFixed(decimalCount)}%`;
}

/** Format `durationMs` in milliseconds, seconds or minutes, according to its magnitude. */
export function formatDuration(durationMs) {
  if (durationMs < 999.5) return `${roundSignificant(durationMs)} ms`;
  if (durationMs < 60000) return `${roundSignificant(durationMs / 1000)} s`;
  const seconds = Math.round(durationMs / 1000);
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")} min`;
}

/** Format `durationMs` as millimetres at `speedMmS`, or as a duration if `speedMmS` is null. */
export const formatSeamDistance = (durationMs, speedMmS) =>
  speedMmS ? `${roundSignificant((durationMs * speedMmS) / 1000)} mm` : formatDuration(durationMs);

/** Format `weldId` and the optional `partId`: "Weld 12 · A-7". */
export const formatWeldName = (weldId, partId) => (partId ? `Weld ${weldId} · ${partId}` : `Weld ${weldId}`);
