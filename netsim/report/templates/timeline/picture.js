// Draws the events in their lanes, and knows which one is under the pointer.

const MOST_DRAWN_SINGLY = 2000;
const PIXELS_PER_NAMED_EVENT = 22;
const MOST_FAULTS_NAMED = 60;
const REACH = 7;

class Picture {
  constructor(run, view, filters, layout) {
    Object.assign(this, { run, view, filters, layout });
  }

  draw() {
    const { run, view, layout } = this;
    const pen = (this.pen = freshPen(byId("picture")));
    this.labels = new Labels(pen, {
      left: layout.left,
      right: layout.width - 2,
      top: AXIS_HEIGHT,
      bottom: layout.height,
    });
    this.targets = [];
    this.bands = [];
    layout.drawAxis(pen);
    layout.drawLanes(pen);
    pen.beginPath();
    pen.rect(layout.left, AXIS_HEIGHT, layout.width, layout.height);
    pen.clip();
    this.drawFaults();

    const events = this.inView(
      this.filters.shown.filter((i) => !(run.isMessage(i) && run.start[i] !== NONE)),
    );
    const isCrowded = events.length > MOST_DRAWN_SINGLY;
    const chain = this.inView([...view.chain]);
    this.inChain = new Set(chain.map((i) => run.first(i)));
    this.namesMessages = events.length * PIXELS_PER_NAMED_EVENT <= layout.width;
    if (isCrowded) drawDensity(pen, run, layout, events);
    if (chain.length <= MOST_DRAWN_SINGLY) this.drawGlow(chain);
    const singly = isCrowded ? [run.first(view.chosen), run.failure].filter((i) => i !== NONE) : events;
    for (const i of singly) if (run.isMessage(i)) this.drawMessage(i);
    for (const i of singly) if (!run.isMessage(i) && run.fault[i] === NONE) this.drawMark(i);
    this.labels.draw();
    this.ringChosen();
    byId("hint").textContent = this.hint(events.length, isCrowded);
  }

  hint(count, isCrowded) {
    if (isCrowded) return "Too many events to draw one by one, so bars show how many. Zoom in or filter.";
    if (!this.run.length) return "Nothing was recorded in this run.";
    return count ? "" : "No events to show in this stretch.";
  }

  inView(events) {
    const { run, view, layout } = this;
    return events.filter((i) => {
      const isOpen = run.isMessage(i) && run.fate(i) === "in flight";
      const until = isOpen ? view.end : view.place(run.last(i));
      if (view.place(run.first(i)) > view.to || until < view.from) return false;
      const y = layout.y(run.node[i]);
      return layout.isInSight(y) || (run.isMessage(i) && layout.isInSight(layout.y(run.peer[i])));
    });
  }

  drawFaults() {
    const { pen, view, layout } = this;
    const faults = this.filters.faults.filter((fault) => {
      const [from, to] = view.placesOf(fault);
      return to >= view.from && from <= view.to;
    });
    for (const fault of faults) {
      const [from, to] = view
        .placesOf(fault)
        .map((place) => clamp(layout.x(place), layout.left - 4, layout.width));
      const [width, colourName] = [Math.max(to - from, 3), faultColourName(fault)];
      const event = fault.first === NONE ? fault.last : fault.first;
      pen.fillStyle = colour(colourName);
      for (const node of fault.isOfLinks ? [NONE, ...fault.nodes] : fault.nodes) {
        const [y, height] = [layout.y(node), layout.heightOf(node)];
        if (!layout.isInSight(y)) continue;
        const isTint = fault.isOfLinks && node !== NONE;
        const half = isTint ? height / 2 : Math.min(height / 2 - 1, 22);
        pen.globalAlpha = isTint ? 0.07 : width < 12 ? 0.6 : 0.25;
        pen.fillRect(from, y - half, width, 2 * half);
        if (isTint) continue;
        this.bands.push({ event, from, to: from + width, y, half });
        if (faults.length > MOST_FAULTS_NAMED) continue;
        const texts = [shortened(faultTitle(fault), 60), fault.kind];
        const spots =
          node === NONE
            ? [-10, 10].map((down) => [from, y + down, 0])
            : layout.spotsBeside(
                width > 90 ? from + Math.min(width / 2, 70) : from + width / 2,
                y,
                -layout.outerSide(node),
              );
        this.labels.want({ event, rank: "fault", colourName, texts, spots });
      }
    }
    pen.globalAlpha = 1;
  }

  line(x0, y0, x1, y1) {
    this.pen.moveTo(x0, y0);
    this.pen.lineTo(x1, y1);
  }

  drawGlow(chain) {
    const { run, pen, layout } = this;
    pen.beginPath();
    for (const i of chain) {
      const [first, y] = [run.first(i), layout.y(run.node[i])];
      if (run.isMessage(i)) this.line(...layout.courseOf(first));
      else if (run.fault[i] === NONE) this.line(...layout.cropped(layout.xOf(first), y, layout.xOf(i), y));
    }
    Object.assign(pen, { strokeStyle: colour("glow"), lineWidth: 7, lineCap: "round" });
    pen.stroke();
    pen.lineCap = "butt";
  }

  drawMessage(i) {
    const { run, pen, layout } = this;
    const [x0, y0, x1, y1] = layout.courseOf(i);
    const [fate, colourName, inChain] = [run.fate(i), run.colourName(i), this.inChain.has(i)];
    pen.strokeStyle = pen.fillStyle = colour(colourName);
    pen.lineWidth = inChain ? 2 : 1;
    pen.globalAlpha = fate === "in flight" ? 0.5 : 1;
    pen.setLineDash(run.kind[i] === "duplicate" ? [2, 3] : fate === "delivered" ? [] : [6, 3]);
    pen.beginPath();
    this.line(x0, y0, x1, y1);
    pen.stroke();
    pen.setLineDash([]);
    pen.beginPath();
    if (fate === "delivered") {
      const angle = Math.atan2(y1 - y0, x1 - x0);
      pen.moveTo(x1, y1);
      for (const side of [-0.38, 0.38])
        pen.lineTo(x1 - 9 * Math.cos(angle + side), y1 - 9 * Math.sin(angle + side));
      pen.fill();
    } else {
      if (fate === "in flight") pen.arc(x1, y1, 3, 0, 2 * Math.PI);
      else {
        Object.assign(pen, { strokeStyle: colour("failure"), lineWidth: 1.6 });
        for (const side of [-3.5, 3.5]) this.line(x1 - 3.5, y1 - side, x1 + 3.5, y1 + side);
        this.labels.spare(x1, y1);
      }
      pen.stroke();
    }
    pen.globalAlpha = 1;
    this.targets.push({ event: run.last(i), course: [x0, y0, x1, y1] });
    if (!inChain && !this.namesMessages) return;
    const spots = [0.5, 0.35, 0.65, 0.25, 0.75].map((along) => [
      x0 + (x1 - x0) * along,
      y0 + (y1 - y0) * along,
      0.5,
    ]);
    const texts = run.types.size > 1 ? [shortened(run.label[i], 24)] : [];
    // A long label on a steep arrow would hide its neighbours.
    if (inChain || (fate === "delivered" && x1 - x0 > 90)) texts.unshift(shortened(run.contents(i), 48));
    this.labels.want({ event: run.last(i), rank: inChain ? "chain" : "other", colourName, texts, spots });
  }

  drawMark(i) {
    const { run, pen, layout } = this;
    const [x, y, kind, colourName] = [layout.xOf(i), layout.y(run.node[i]), run.kind[i], run.colourName(i)];
    const outer = layout.outerSide(run.node[i]);
    const name = (rank, spots, ...texts) => {
      if (x >= layout.left && x <= layout.width)
        this.labels.want({ event: i, rank, colourName, texts, anchor: [x, y], spots });
    };
    pen.strokeStyle = pen.fillStyle = colour(colourName);
    pen.lineWidth = 1;
    pen.beginPath();
    if (kind === "failure") {
      pen.fillRect(x - 1, 0, 2, layout.height);
      pen.arc(x, y, 6, 0, 2 * Math.PI);
      // The nearest row is left for the node's last log line.
      const spots = layout
        .spotsBeside(x, y, outer)
        .sort((a, b) => (Math.abs(a[1] - y) < 20) - (Math.abs(b[1] - y) < 20));
      name("failure", spots, shortened(run.text[i] || run.label[i], 48), "failure");
    } else if (kind === "log") {
      pen.rect(x - 3, y - 3, 6, 6);
      name(
        "log",
        layout.spotsBeside(x, y, outer),
        ...[64, 28, 14].map((longest) => shortened(run.contents(i), longest)),
      );
    } else if (kind === "timer") {
      for (const [right, down] of [
        [-5, 0],
        [0, -5],
        [5, 0],
        [0, 5],
      ])
        pen.lineTo(x + right, y + down);
      if (this.namesMessages)
        name("other", layout.spotsBeside(x, y, -outer).slice(0, 3), shortened(`timer ${run.label[i]}`, 24));
    } else {
      pen.rect(x - 0.75, y - 1, 1.5, 9);
      if (run.finish[i] !== NONE) this.line(...layout.cropped(x, y + 7, layout.xOf(run.finish[i]), y + 7));
      pen.stroke();
    }
    pen.fill();
    this.targets.push({ event: i, course: [x, y, x, y], isMark: true });
  }

  ringChosen() {
    const { run, view, pen, layout } = this;
    if (view.chosen === NONE) return;
    const isDrop = run.kind[view.chosen] === "drop";
    const spot = isDrop
      ? layout.courseOf(run.first(view.chosen)).slice(2)
      : [layout.xOf(view.chosen), layout.y(run.node[view.chosen])];
    Object.assign(pen, { strokeStyle: colour("ink"), lineWidth: 1.5 });
    pen.beginPath();
    pen.arc(...spot, 9, 0, 2 * Math.PI);
    pen.stroke();
  }

  eventAt(x, y) {
    let [nearest, least] = [this.labels.eventAt(x, y), REACH];
    if (nearest !== NONE) return nearest;
    for (const {
      event,
      course: [x0, y0, x1, y1],
      isMark,
    } of this.targets) {
      const [wide, high] = [x1 - x0, y1 - y0];
      const along = clamp(((x - x0) * wide + (y - y0) * high) / (wide ** 2 + high ** 2 || 1), 0, 1);
      // Arrows end at marks, and can be picked anywhere else.
      const distance = Math.hypot(x - x0 - along * wide, y - y0 - along * high) - (isMark ? 3 : 0);
      if (distance <= least) [nearest, least] = [event, distance];
    }
    const isHit = (band) => x >= band.from - 2 && x <= band.to + 2 && Math.abs(y - band.y) <= band.half;
    return nearest === NONE ? (this.bands.findLast(isHit)?.event ?? NONE) : nearest;
  }
}
