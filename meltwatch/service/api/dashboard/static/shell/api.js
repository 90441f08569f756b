// REST client. A failed request rejects with an Error whose message is suitable for display.
import { readErrorMessage } from "./error-messages.js";

/** Fetch `path` and return the Response. Reject on a non-2xx status; on 401, also redirect to /sign-in. */
export async function sendRequest(path, options = {}) {
  const response = await fetch(path, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The station does not answer.");
  });
  if (response.ok) return response;
  if (response.status === 401) location.replace(buildUrl("/sign-in", { next: location.pathname + location.search }) + location.hash);
  throw Object.assign(new Error(await readErrorMessage(response)), { status: response.status });
}

/** GET `path` with the `query` parameters and return the parsed JSON body. */
export async function getJson(path, query = {}) {
  return (await sendRequest(buildUrl(path, query))).json();
}

/** Send `body` as JSON and return the parsed response body, or null for status 204. */
export async function sendJson(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await sendRequest(path, { method, headers, body: JSON.stringify(body) });
  return response.status === 204 ? null : response.json();
}

/** POST `body` as JSON to `path` and return the parsed response body. */
export const postJson = (path, body = {}) => sendJson("POST", path, body);

/** Append `query` to `path` as a query string, omitting null, undefined and empty values. */
export function buildUrl(path, query) {
  const parameters = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return parameters.length ? `${path}?${new URLSearchParams(parameters)}` : path;
}
