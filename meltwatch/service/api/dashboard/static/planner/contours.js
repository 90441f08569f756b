// Contours of a grid of values, by marching squares. A point is [column, row], and may be fractional.

const CELL_CORNERS = [[0, 0], [1, 0], [1, 1], [0, 1]];

/** Return at most `maxCount` multiples of 1, 2 or 5 times a power of ten, in [`low`, `high`]. */
export function computeRoundValues(low, high, maxCount) {
  const minStep = (high - low) / (maxCount - 1);
  if (!(minStep > 0)) return [];
  const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(minStep))).find((value) => value >= minStep);
  const firstMultiple = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - firstMultiple + 1;
  return Array.from({ length }, (_, index) => Number(((firstMultiple + index) * step).toPrecision(12)));
}

/** Return the SVG path data of the region where `grid[row][column]` is at least `level`, and the contour's line segments. */
export function traceContour(grid, level) {
  const [polygons, segments] = [[], []];
  for (let row = 0; row < grid.length - 1; row++) {
    let runStart = 0; // Adjacent cells that are wholly in the region become one rectangle.
    const closeRun = (end) => {
      if (end > runStart) polygons.push([[runStart, row], [end, row], [end, row + 1], [runStart, row + 1]]);
      runStart = end + 1;
    };
    for (let column = 0; column < grid[row].length - 1; column++) {
      const excesses = CELL_CORNERS.map(([dx, dy]) => grid[row + dy][column + dx] - level);
      if (excesses.every((excess) => excess >= 0)) continue;
      closeRun(column);
      if (excesses.some((excess) => excess >= 0)) polygons.push(clipCell(column, row, excesses, segments));
    }
    closeRun(grid[row].length - 1);
  }
  return { regionPath: polygons.map((vertices) => `M${vertices.join("L")}Z`).join(""), segments };
}

/** Return the polygon of a cell in which the interpolated `excesses` are not negative. Append its cut edges to `segments`. */
function clipCell(column, row, excesses, segments) {
  const [vertices, crossings] = [[], []];
  CELL_CORNERS.forEach(([dx, dy], index) => {
    const nextIndex = (index + 1) % 4;
    if (excesses[index] >= 0) vertices.push([column + dx, row + dy]);
    if (excesses[index] >= 0 === excesses[nextIndex] >= 0) return;
    const [fraction, [nextDx, nextDy]] = [excesses[index] / (excesses[index] - excesses[nextIndex]), CELL_CORNERS[nextIndex]];
    crossings.push([column + dx + fraction * (nextDx - dx), row + dy + fraction * (nextDy - dy)]);
    vertices.push(crossings.at(-1));
  });
  if (excesses[0] < 0) crossings.push(crossings.shift()); // Each segment must start where the boundary leaves the region.
  for (let index = 0; index < crossings.length; index += 2) segments.push(crossings.slice(index, index + 2));
  return vertices;
}
