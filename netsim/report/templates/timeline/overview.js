// The strip above the picture: the whole run, its faults, and the part that is in view.

class Overview {
  constructor(run, view, filters) {
    Object.assign(this, { run, view, filters, canvas: byId("overview") });
    this.canvas.onpointerdown = (pointer) => {
      this.canvas.setPointerCapture(pointer.pointerId);
      this.goTo(pointer);
    };
    this.canvas.onpointermove = (pointer) => pointer.buttons && this.goTo(pointer);
  }

  goTo({ offsetX }) {
    const [low, high] = this.view.limits;
    this.view.centreOn(low + ((high - low) * offsetX) / this.canvas.clientWidth);
  }

  draw() {
    const { run, view, filters } = this;
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const pen = freshPen(this.canvas);
    const [low, high] = view.limits;
    const x = (place) => clamp(((place - low) / (high - low)) * width, 0, width - 3);
    const bar = (name, [from, to], top, tall) => {
      pen.fillStyle = colour(name);
      pen.fillRect(x(from), top, Math.max(x(to) - x(from), 2), tall);
    };
    bar("panel", view.limits, 0, height);
    bar("chosen", [view.from, view.to], 0, height);

    const counts = new Int32Array(Math.ceil(width / 2));
    for (const i of filters.shown) counts[x(view.place(i)) >> 1]++;
    const unit = (height - 8) / Math.sqrt(Math.max(1, ...counts));
    pen.fillStyle = colour("faint");
    pen.globalAlpha = 0.55;
    counts.forEach(
      (count, column) =>
        count && pen.fillRect(column * 2, height - 6, 2, -Math.max(2, Math.sqrt(count) * unit)),
    );
    pen.globalAlpha = 1;

    for (const fault of filters.faults) {
      if (view.placesOf(fault)[1] >= view.begin)
        bar(faultColourName(fault), view.placesOf(fault), height - 5, 5);
    }
    if (run.failure !== NONE) bar("failure", [view.place(run.failure), low], 0, height);
    Object.assign(pen, { strokeStyle: colour("accent"), lineWidth: 2 });
    pen.strokeRect(x(view.from), 1, Math.max(x(view.to) - x(view.from), 2), height - 2);
  }
}
