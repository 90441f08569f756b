// DOM helpers. Strings are inserted as text nodes, so a part id or label is never parsed as HTML.

const PRESERVED_SUFFIX_LENGTH = 8;

/** Return the element with `id`, or null. */
export const getElement = (id) => document.getElementById(id);

/** Create a `tag` element with DOM `properties`. Null, undefined and false `children` are skipped. */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child != null && child !== false));
  return element;
}

/** Set the text of `element` only if it differs, which avoids a reflow. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Create a one-line element for `text` that is truncated in the middle, because part ids differ at their end. */
export function createTruncatedText(text) {
  const characters = [...text];
  const suffix = characters.splice(-PRESERVED_SUFFIX_LENGTH).join("");
  const spans = [characters.join(""), suffix].map((content) => createElement("span", {}, content));
  return createElement("span", { className: "truncate-middle", title: text }, ...spans);
}

/** Wrap `render` to skip a call whose argument is unchanged: replacing nodes loses focus, text selection and taps. */
export function skipUnchanged(render) {
  let renderedJson;
  return (data) => {
    const json = JSON.stringify(data);
    if (json !== renderedJson) render(data);
    renderedJson = json;
  };
}

/** Fill the `<dl>` `list` from `{term: value}`, omitting null, undefined and empty values. */
export function renderDefinitionList(list, definitions) {
  const entries = Object.entries(definitions).filter(([, value]) => value != null && value !== "");
  list.replaceChildren(...entries.flatMap(([term, value]) => [createElement("dt", {}, term), createElement("dd", {}, value)]));
}

/** Append an option for each of `values` that `select` does not contain. The selection is preserved. */
export function addMissingOptions(select, values) {
  const existingValues = [...select.options].map(({ value }) => value);
  select.append(...values.filter((value) => !existingValues.includes(value)).map((value) => new Option(value, value)));
}
