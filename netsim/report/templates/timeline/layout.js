// Where lanes, events, arrows and labels go in the picture, and the axis and names around them.

const AXIS_HEIGHT = 20;
const LOWEST_LANE = 18;
const HIGHEST_LANE = 170;
const NETWORK_LANE = 44;

class Layout {
  constructor(run, view, filters) {
    Object.assign(this, { run, view, filters });
    this.longestName = run.nodes.reduce((longest, _, node) => Math.max(longest, run.name(node).length), 7);
  }

  measure() {
    const { lanes } = this.filters;
    this.height = byId("lanes").clientHeight;
    this.networkLanes = Number(lanes[0] === NONE);
    this.nodesTop = AXIS_HEIGHT + this.networkLanes * NETWORK_LANE;
    const count = lanes.length - this.networkLanes;
    this.laneHeight = clamp(Math.floor((this.height - this.nodesTop) / count), LOWEST_LANE, HIGHEST_LANE);
    byId("lanes-rest").style.height =
      `${Math.max(0, this.nodesTop + count * this.laneHeight - this.height)}px`;
    this.width = byId("lanes").clientWidth;
    this.left = Math.min(14 + this.longestName * 7, 160, this.width / 4);
    this.scrolled = byId("lanes").scrollTop;
    this.scale = (this.width - this.left) / this.view.span;
  }

  x(place) {
    return this.left + (place - this.view.from) * this.scale;
  }
  xOf(i) {
    return this.x(this.view.place(i));
  }
  placeAt(x) {
    return this.view.from + (x - this.left) / this.scale;
  }
  heightOf(node) {
    return node === NONE ? NETWORK_LANE : this.laneHeight;
  }

  /** NaN for a node that has no lane. */
  y(node) {
    if (node === NONE) return this.networkLanes ? AXIS_HEIGHT + NETWORK_LANE / 2 - this.scrolled : NaN;
    return (
      this.nodesTop +
      (this.filters.laneOf.get(node) - this.networkLanes + 0.5) * this.laneHeight -
      this.scrolled
    );
  }

  isInSight(y) {
    return y > -this.laneHeight && y < this.height + this.laneHeight;
  }
  nodeAt(y) {
    return this.filters.lanes.find((node) => Math.abs(this.y(node) - y) <= this.heightOf(node) / 2) ?? NONE;
  }

  bringIntoSight(node) {
    const y = this.y(node);
    if (y < AXIS_HEIGHT + 8 || y > this.height - 8) byId("lanes").scrollTop += y - this.height / 2;
    this.scrolled = byId("lanes").scrollTop;
  }

  /** A message that did not arrive, or whose send is not on record, goes only a part of the way. */
  courseOf(i) {
    const { run, view } = this;
    let [x0, y0, x1, y1] = [
      this.xOf(i),
      this.y(run.sender(i)),
      this.xOf(run.last(i)),
      this.y(run.receiver(i)),
    ];
    const part = Math.sign(y1 - y0) * Math.min(Math.abs(y1 - y0), this.laneHeight) * 0.42;
    // Upright arrows of one instant would hide each other.
    const slant = x0 === x1 ? Math.min((5 * Math.abs(y1 - y0)) / this.laneHeight, 20) : 0;
    if (run.kind[i] === "deliver") [x0, y0] = [x1 - 14, y1 - part];
    else if (run.fate(i) === "in flight") [x1, y1] = [this.x(view.end), y0 + (y1 - y0) * 0.4];
    else if (run.fate(i) === "lost: crash") y1 -= part / 3;
    else if (run.fate(i) === "delivered") x0 = Math.min(x0, x1 - slant);
    else [x1, y1] = [Math.max(x1, x0 + slant + 3), y0 + part];
    return this.cropped(x0, y0, x1, y1);
  }

  /** Far zoomed in, an end may be millions of pixels away, which a canvas draws badly. */
  cropped(x0, y0, x1, y1) {
    if (x0 === x1) return [x0, y0, x1, y1];
    return [x0, x1]
      .map((x) => clamp(x, 0, this.width + 30))
      .flatMap((x) => [x, y0 + ((y1 - y0) * (x - x0)) / (x1 - x0)]);
  }

  /** The side of a lane on which its log lines go: above, but for the last lane, whose arrows are all there. */
  outerSide(node) {
    return node === this.filters.lanes.at(-1) ? 1 : -1;
  }

  /** Rows above and below a lane's line, beginning on one side of it (-1 is above). */
  spotsBeside(x, y, side) {
    const rows = clamp(Math.floor((this.laneHeight / 2 - 6) / LABEL_HEIGHT), 0, 3);
    const downs = [side, -side].flatMap((sign) =>
      Array.from({ length: rows }, (_, row) => sign * (15 + row * (LABEL_HEIGHT + 1))),
    );
    if (!rows)
      return [
        [x + 11, y, 0],
        [x - 11, y, 1],
      ];
    return downs.flatMap((down) => [0.5, 0.05, 0.95].map((share) => [x, y + down, share]));
  }

  drawLanes(pen) {
    for (const node of this.filters.lanes) {
      const y = this.y(node);
      if (!this.isInSight(y) || y < AXIS_HEIGHT + 4) continue;
      pen.fillStyle = colour(node === NONE ? "faint" : "ink");
      const name =
        node === NONE ? "network" : shortened(this.run.name(node), Math.floor((this.left - 6) / 6.5));
      pen.fillText(name, 6, y, this.left - 10);
      pen.fillStyle = colour("rule");
      if (node !== NONE) pen.fillRect(this.left, y - 1, this.width, 2);
    }
  }

  drawAxis(pen) {
    const { run, view } = this;
    const rough = (view.span * 100) / (this.width - this.left);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = Math.max(
      [1, 2, 5, 10].find((times) => times * power >= rough) * power,
      view.isEven ? 1 : 1e-9,
    );
    const decimals = clamp(-Math.floor(Math.log10(step) + 1e-9), 0, 9);
    pen.fillStyle = colour("panel");
    pen.fillRect(0, 0, this.width, AXIS_HEIGHT);
    for (let tick = Math.max(0, Math.ceil(view.from / step)); tick * step <= view.to; tick++) {
      const place = tick * step;
      if (view.isEven && place >= run.length) break;
      pen.fillStyle = colour("faint");
      const text = view.isEven ? run.time[Math.round(place)].toFixed(6) : place.toFixed(decimals);
      pen.fillText(`${text} s`, this.x(place) + 4, AXIS_HEIGHT / 2);
      pen.fillStyle = colour("rule");
      pen.fillRect(this.x(place), 0, 1, AXIS_HEIGHT);
      pen.fillStyle = colour("panel");
      pen.fillRect(this.x(place), AXIS_HEIGHT, 1, this.height);
    }
  }
}
