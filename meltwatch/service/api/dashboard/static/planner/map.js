// The contour map of depth over two inputs, with markers for the training grooves and the current settings.
// It is SVG with positions in percent, so it needs no redrawing when its size changes.
import { createElement, getElement, setText } from "../shell/dom.js";
import { computeRoundValues, traceContour } from "./contours.js";
import { formatInputLabel, formatLabel, formatQuantity } from "./inputs.js";

const MAX_FILLED_MARKER_DISTANCE = 0.1; // Largest difference in an off-axis input, as a fraction of its range.
const MAX_LEVEL_COUNT = 18;
const MAX_TICK_COUNT = 10;
const LABEL_SPACING = 0.1; // Smallest distance between contour labels, as a fraction of the map's size.
const LEGEND = "✕ these settings · ● a groove near them · ○ a groove at other settings";

const [container, xAxisSelect, yAxisSelect] = ["map", "map-x", "map-y"].map(getElement);

/** Fill both axis selects with the model's non-constant `inputs`. Changing an axis calls `onChange`. */
export function initializeMap({ inputs }, onChange) {
  const variableInputs = inputs.filter(({ low, high }) => low < high);
  for (const [select, otherSelect] of [[xAxisSelect, yAxisSelect], [yAxisSelect, xAxisSelect]]) {
    select.replaceChildren(...variableInputs.map((input) => createElement("option", { value: input.name }, formatInputLabel(input))));
    select.onchange = () => {
      if (otherSelect.value === select.value) otherSelect.selectedIndex = select.selectedIndex ? 0 : 1;
      onChange();
    };
  }
  yAxisSelect.selectedIndex = 1;
  container.replaceChildren();
}

/** Return the input names `{x, y}` of the axes, or null if fewer than two inputs vary. */
export const getMapAxes = () => (xAxisSelect.length < 2 ? null : { x: xAxisSelect.value, y: yAxisSelect.value });

/** Draw `grid`, a response of /api/depth/map for the selected axes, with the grooves of `model` and a marker at `settings`. */
export function drawMap(model, settings, grid) {
  const axisColumns = [xAxisSelect, yAxisSelect].map(({ value }) => model.inputs.findIndex(({ name }) => name === value));
  const [xInput, yInput] = axisColumns.map((columnIndex) => model.inputs[columnIndex]);
  const getPosition = (x, y) => formatPosition(normalizeValue(xInput, x), normalizeValue(yInput, y));
  const grooveMarkers = selectGrooves(model, axisColumns, settings).map(({ x, y, depth, distance }) => {
    const [position, isDistant] = [getPosition(x, y), distance > MAX_FILLED_MARKER_DISTANCE];
    const tooltip = `${model.simulated ? "Simulated" : "Measured"}: ${formatQuantity(depth, model.unit)}${isDistant ? ", at other settings" : ""}`;
    const attributes = { class: isDistant ? "point distant" : "point", cx: position.x, cy: position.y, r: 4 };
    return createSvgElement("circle", attributes, createSvgElement("title", {}, tooltip));
  });
  const cross = createSvgElement("path", { class: "point current", d: "M-7-7L7 7M-7 7L7-7" });
  const settingsMarker = createSvgElement("svg", getPosition(settings[xInput.name], settings[yInput.name]), cross);
  container.replaceChildren(createSvgElement("svg", {}, ...createContours(grid), ...createAxes(xInput, yInput), ...grooveMarkers, settingsMarker));
  container.hidden = false;
  setText(getElement("map-caption"), `${formatLabel("Lines: depth", model.unit)} · ${LEGEND}`);
}

/** Hide the map and display `message` in its caption. */
export function hideMap(message) {
  container.hidden = true;
  setText(getElement("map-caption"), message);
}

const normalizeValue = ({ low, high }, value) => (value - low) / (high - low);

/** Convert fractions of the map's size, from its lower left corner, to SVG attributes. */
const formatPosition = (x, y) => ({ x: `${100 * x}%`, y: `${100 * (1 - y)}%` });

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** Return the layer of contours, and their labels. The regions are translucent, so a greater depth is darker. */
function createContours({ depth, unit }) {
  const [cellCount, values] = [depth.length - 1, depth.flat()];
  const levels = computeRoundValues(Math.min(...values), Math.max(...values), MAX_LEVEL_COUNT);
  const [paths, labels, labelPoints] = [[], [], []];
  for (const level of levels) {
    const { regionPath, segments } = traceContour(depth, level);
    paths.push(createSvgElement("path", { class: "region", d: regionPath, "fill-opacity": 1 / levels.length }));
    paths.push(createSvgElement("path", { class: "contour", d: segments.map((segment) => `M${segment.join("L")}`).join("") }));
    const point = findLabelPoint(segments.map(([start]) => start.map((value) => value / cellCount)), labelPoints);
    if (!point) continue;
    labelPoints.push(point);
    labels.push(createSvgElement("text", { class: "level", ...formatPosition(...point) }, level));
  }
  const tooltip = createSvgElement("title", {});
  const group = createSvgElement("g", { transform: `matrix(1 0 0 -1 0 ${cellCount})` }, ...paths);
  const background = createSvgElement("rect", { width: cellCount, height: cellCount });
  const layer = createSvgElement("svg", { viewBox: `0 0 ${cellCount} ${cellCount}`, preserveAspectRatio: "none" }, tooltip, background, group);
  layer.onpointermove = ({ clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(group.getScreenCTM().inverse());
    setText(tooltip, formatQuantity(depth[Math.round(y)][Math.round(x)], unit));
  };
  return [layer, ...labels];
}

/** Return the one of `points` nearest to their middle that is clear of `labelPoints` and of the map's edges, if any. */
function findLabelPoint(points, labelPoints) {
  const computeDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  const middle = points[points.length >> 1];
  return points
    .filter((point) => point.every((value) => Math.min(value, 1 - value) > LABEL_SPACING / 2))
    .filter((point) => labelPoints.every((labelPoint) => computeDistance(point, labelPoint) > LABEL_SPACING))
    .sort((a, b) => computeDistance(a, middle) - computeDistance(b, middle))[0];
}

function createAxes(xInput, yInput) {
  const getTicks = ({ low, high }) => computeRoundValues(low, high, MAX_TICK_COUNT);
  const yTitle = createSvgElement("text", { transform: "rotate(-90)", y: "-5em" }, formatInputLabel(yInput));
  return [
    ...getTicks(xInput).map((value) => createSvgElement("text", { ...formatPosition(normalizeValue(xInput, value), 0), dy: "1.1em" }, value)),
    ...getTicks(yInput).map((value) =>
      createSvgElement("text", { class: "y-tick", ...formatPosition(0, normalizeValue(yInput, value)), dx: "-0.6em" }, value)),
    createSvgElement("text", { ...formatPosition(0.5, 0), dy: "2.4em" }, formatInputLabel(xInput)),
    createSvgElement("svg", formatPosition(0, 0.5), yTitle),
  ];
}

/** Return one groove per (x, y): the nearest to `settings` in the off-axis inputs, by normalised Chebyshev distance. */
function selectGrooves({ inputs, settings: rows, depths }, axisColumns, settings) {
  const nearestByPosition = new Map();
  rows.forEach((row, rowIndex) => {
    const distances = inputs.map(({ name, low, high }, columnIndex) =>
      axisColumns.includes(columnIndex) ? 0 : Math.abs(row[columnIndex] - settings[name]) / (high - low || 1));
    const groove = { x: row[axisColumns[0]], y: row[axisColumns[1]], distance: Math.max(...distances), depth: depths[rowIndex] };
    const key = `${groove.x} ${groove.y}`;
    if (!(nearestByPosition.get(key)?.distance <= groove.distance)) nearestByPosition.set(key, groove);
  });
  return [...nearestByPosition.values()];
}
