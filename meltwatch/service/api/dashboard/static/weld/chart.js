// The seam chart: a line plot of the good-frame probability, above a strip coloured by quality.
import { formatSeamDistance } from "../shell/format.js";

/**
 * Times are in ms since beam-on.
 * @typedef {object} Seam
 * @property {number} startMs Lower limit of the x-axis.
 * @property {number} endMs Upper limit of the x-axis.
 * @property {?number} speedMmS Welding speed, if known.
 * @property {boolean} [inProgress] Whether the weld is running, so that defect lengths are not final.
 * @property {{startMs: number, endMs: number, quality: string, pOk: number}[]} segments
 * @property {{startMs: number, endMs: number, kind: string}[]} defects
 */

const SEGMENT_HEIGHT_FRACTIONS = { idle: 0.1, good: 0.5, unseen: 0.8, bad: 1 };

const rootStyle = getComputedStyle(document.documentElement);
const getThemeColor = (name) => rootStyle.getPropertyValue(`--color-${name}`);

/** Draws a Seam on `canvas`, and redraws it when the canvas is resized. */
export class SeamChart {
  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
    this.seam = null;
    new ResizeObserver(([{ contentRect }]) => this.#resizeCanvas(contentRect)).observe(canvas);
  }

  /** Draw `seam`, or an empty strip if it is null. */
  drawSeam(seam) {
    this.seam = seam;
    if (!this.width) return;
    this.context.clearRect(0, 0, this.width, this.height);
    this.context.fillStyle = this.styles.strip;
    this.context.fillRect(0, this.stripTop, this.width, this.stripHeight);
    if (!seam) return;
    this.#drawAxis();
    this.#drawProbability();
    // Draw in order of increasing severity, so that a sub-pixel defect is not overdrawn.
    for (const quality of ["idle", "good", "unseen", "bad"]) this.#drawSegments(quality);
    this.#drawDefects();
  }

  #resizeCanvas({ width, height }) {
    if (!width) return;
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    this.context.scale(devicePixelRatio, devicePixelRatio);
    const remPx = parseFloat(rootStyle.fontSize);
    const stripHeight = 2.25 * remPx;
    Object.assign(this, { width, height, remPx, stripHeight, stripTop: height - 1.25 * remPx - stripHeight });
    this.styles = {
      strip: getThemeColor("surface-elevated"),
      grid: getThemeColor("border"),
      tickLabel: getThemeColor("text-muted"),
      probability: getThemeColor("text"),
      idle: getThemeColor("border"),
      good: getThemeColor("neutral"),
      unseen: this.context.createPattern(createHatchTile(), "repeat"),
      bad: getThemeColor("error"),
    };
    this.context.font = `${0.8125 * remPx}px ${rootStyle.fontFamily}`;
    this.drawSeam(this.seam);
  }

  #timeToX(timeMs) {
    return ((timeMs - this.seam.startMs) / (this.seam.endMs - this.seam.startMs)) * this.width;
  }

  #drawAxis() {
    const { context, remPx } = this;
    for (const { timeMs, text } of computeTicks(this.seam, this.width / (7 * remPx))) {
      const x = Math.round(this.#timeToX(timeMs));
      context.fillStyle = this.styles.grid;
      context.fillRect(x, this.stripTop + this.stripHeight, 1, remPx);
      context.fillStyle = this.styles.tickLabel;
      if (x + 4 + context.measureText(text).width < this.width) context.fillText(text, x + 4, this.height - 0.25 * remPx);
    }
  }

  #drawProbability() {
    const { context } = this;
    const [top, bottom] = [3, this.stripTop - 0.5 * this.remPx];
    context.fillStyle = this.styles.grid;
    for (const y of [top, bottom]) context.fillRect(0, Math.round(y), this.width, 1);
    context.beginPath();
    let previousClassified = false;
    for (const { startMs, endMs, quality, pOk } of this.seam.segments) {
      const classified = quality === "good" || quality === "bad";
      if (classified) context[previousClassified ? "lineTo" : "moveTo"](this.#timeToX((startMs + endMs) / 2), bottom - pOk * (bottom - top));
      previousClassified = classified;
    }
    Object.assign(context, { strokeStyle: this.styles.probability, lineWidth: 1.5, lineJoin: "round" });
    context.stroke();
  }

  /** Draw the segments of one `quality`. Height and fill pattern encode it redundantly with colour. */
  #drawSegments(quality) {
    const height = Math.round(this.stripHeight * SEGMENT_HEIGHT_FRACTIONS[quality]);
    const top = Math.round(this.stripTop + (this.stripHeight - height) / 2);
    this.context.fillStyle = this.styles[quality];
    for (const segment of this.seam.segments) {
      if (segment.quality !== quality) continue;
      const left = Math.floor(this.#timeToX(segment.startMs));
      this.context.fillRect(left, top, Math.max(2, Math.ceil(this.#timeToX(segment.endMs)) - left), height);
    }
  }

  #drawDefects() {
    const { context, remPx } = this;
    for (const { startMs, endMs, kind } of this.seam.defects) {
      const left = Math.floor(this.#timeToX(startMs));
      const width = Math.max(3, Math.ceil(this.#timeToX(endMs)) - left);
      context.fillStyle = this.styles[kind];
      context.fillRect(left, this.stripTop, width, this.stripHeight);
      const candidates = this.seam.inProgress ? ["✕"] : [`✕ ${formatSeamDistance(endMs - startMs, this.seam.speedMmS)}`, "✕"];
      const text = candidates.find((candidate) => context.measureText(candidate).width + 4 < width);
      if (!text || kind !== "bad") continue;
      context.fillStyle = "#fff";
      context.fillText(text, left + (width - context.measureText(text).width) / 2, this.stripTop + 1.4 * remPx);
    }
  }
}

/** Return up to about `maxTickCount` ticks `{timeMs, text}` at a 1-2-5 step, in mm if `speedMmS` is set, else in s or ms. */
function computeTicks({ startMs, endMs, speedMmS }, maxTickCount) {
  const [unit, msPerUnit] = speedMmS ? ["mm", 1000 / speedMmS] : endMs > 2000 ? ["s", 1000] : ["ms", 1];
  const minStep = (endMs - startMs) / msPerUnit / maxTickCount;
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  const step = magnitude * [1, 2, 5, 10].find((factor) => magnitude * factor >= minStep);
  const ticks = [];
  for (let index = Math.max(0, Math.ceil(startMs / msPerUnit / step)); index * step * msPerUnit < endMs; index++) {
    ticks.push({ timeMs: index * step * msPerUnit, text: `${Number((index * step).toPrecision(8))} ${unit}` });
  }
  return ticks;
}

function createHatchTile() {
  const tile = new OffscreenCanvas(8, 8);
  const context = tile.getContext("2d");
  context.fillStyle = getThemeColor("warning");
  context.fillRect(0, 0, 8, 8);
  context.strokeStyle = getThemeColor("warning-dark");
  context.stroke(new Path2D("M-1 9 9 -1M-1 1 1 -1M7 9 9 7"));
  return tile;
}
