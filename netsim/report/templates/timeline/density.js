// What the picture shows when there are too many events to draw one by one.

/** Bars on each lane, as high as the number of events in their few pixels, with the losses below the line. */
function drawDensity(pen, run, layout, events) {
  const step = 3;
  const columns = Math.ceil(layout.width / step);
  const lanes = new Map();
  let most = 1;
  for (const i of events) {
    const column = Math.floor(layout.xOf(i) / step);
    if (column < 0 || column >= columns || run.fault[i] !== NONE) continue;
    if (!lanes.has(run.node[i])) lanes.set(run.node[i], [new Int32Array(columns), new Int32Array(columns)]);
    const [all, lost] = lanes.get(run.node[i]);
    most = Math.max(most, ++all[column]);
    if (run.kind[run.last(i)] === "drop") lost[column]++;
  }
  for (const [node, [all, lost]] of lanes) {
    const y = layout.y(node);
    if (!layout.isInSight(y)) continue;
    const unit = (layout.heightOf(node) / 2 - 1) / most;
    for (const [counts, name, down] of [
      [all, "accent", -1],
      [lost, "failure", 1],
    ]) {
      pen.fillStyle = colour(name);
      counts.forEach(
        (count, column) => count && pen.fillRect(column * step, y, step, down * Math.max(1, count * unit)),
      );
    }
  }
}
