// Page state in the URL's query string, so that it survives a reload, Back and sign-in.
import { buildUrl } from "./api.js";

/** Return the query string's parameters as an object. */
export const readUrlState = () => Object.fromEntries(new URLSearchParams(location.search));

/** Replace the query string with the non-empty values of `state`. The fragment is preserved. */
export const writeUrlState = (state) => history.replaceState(null, "", buildUrl(location.pathname, state) + location.hash);
