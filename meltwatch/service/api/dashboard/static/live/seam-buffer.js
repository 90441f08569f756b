const MAX_SEGMENT_COUNT = 1500;
const QUALITY_SEVERITY = { idle: 0, good: 1, unseen: 2, bad: 3 };

/** Accumulates a running weld's frames as at most MAX_SEGMENT_COUNT segments `{startMs, endMs, quality, pOk}`. */
export class SeamBuffer {
  segments = [];
  #maxSegmentMs = 0;
  #beamOnMs = 0;
  #previousFrame = null;

  /** End of the last segment, in ms since beam-on. */
  get endMs() {
    return this.segments.at(-1)?.endMs ?? 0;
  }

  /**
   * Append a frame, preceded by an "unseen" segment if `frameIndex` is not consecutive.
   * `weldMs` is relative to the start signal; segment times are relative to beam-on.
   */
  addFrame(frameIndex, weldMs, quality, pOk) {
    if (!this.#previousFrame && quality === "idle") return void (this.#beamOnMs = weldMs);
    const endMs = weldMs - this.#beamOnMs;
    const previous = this.#previousFrame ?? { frameIndex: frameIndex - 1, endMs };
    const startMs = endMs - (endMs - previous.endMs) / Math.max(1, frameIndex - previous.frameIndex);
    if (frameIndex !== previous.frameIndex + 1) {
      this.#appendSegment({ startMs: previous.endMs, endMs: startMs, quality: "unseen", pOk: 0 });
    }
    this.#appendSegment({ startMs, endMs, quality, pOk });
    this.#previousFrame = { frameIndex, endMs };
    if (this.segments.length > MAX_SEGMENT_COUNT) this.#downsampleSegments();
  }

  /** Append `segment`, or merge it into the last one. A merge keeps the highest severity, then the lowest `pOk`. */
  #appendSegment(segment) {
    const last = this.segments.at(-1);
    if (!last || segment.endMs - last.startMs > this.#maxSegmentMs) return void this.segments.push(segment);
    const comparison = QUALITY_SEVERITY[segment.quality] - QUALITY_SEVERITY[last.quality] || last.pOk - segment.pOk;
    if (comparison > 0) Object.assign(last, { quality: segment.quality, pOk: segment.pOk });
    last.endMs = segment.endMs;
  }

  #downsampleSegments() {
    const originalSegments = this.segments;
    this.#maxSegmentMs = (4 * (this.endMs - originalSegments[0].startMs)) / MAX_SEGMENT_COUNT;
    this.segments = [];
    for (const segment of originalSegments) this.#appendSegment(segment);
  }
}
