// Converts failed responses and exceptions to messages for operators.
const FIELD_LABELS = { label: "The class name", start: "The first frame", end: "The last frame", since: "The day", until: "The day" };

/** By pydantic's error type. `limit` is the number in its message. */
const VALIDATION_MESSAGES = {
  missing: () => "is missing. Fill it in",
  string_too_long: (limit) => `is too long. Use at most ${limit} characters`,
  string_pattern_mismatch: () => "has a character that is not allowed. Use letters, digits, spaces and hyphens",
  greater_than: (limit) => `must be above ${limit}`,
  greater_than_equal: (limit) => `must be at least ${limit}`,
  less_than_equal: (limit) => `must be at most ${limit}`,
  int_parsing: () => "must be a whole number",
  int_from_float: () => "must be a whole number",
};

function formatValidationError({ loc, msg, type }) {
  const field = String(loc.at(-1));
  const subject = FIELD_LABELS[field] ?? `The ${field.replace("exact_", "").replaceAll("_", " ")}`;
  return `${subject} ${VALIDATION_MESSAGES[type]?.(msg.match(/-?[\d.]+/)) ?? "is not valid. Correct it"}.`;
}

/** Return the message for a `response` with a non-2xx status. */
export async function readErrorMessage(response) {
  const { detail } = await response.json().catch(() => ({}));
  if (Array.isArray(detail)) return [...new Set(detail.map(formatValidationError))].join(" ");
  return detail ?? `The station could not do this (error ${response.status}). Try again, and read its log if that fails.`;
}

/** Return the message for `error`. The dashboard throws only plain Errors; the browser's own types are logged instead. */
export function describeError(error) {
  if (error.name === "Error") return error.message;
  console.error(error);
  return "The page could not do this. Reload it, and try again.";
}
