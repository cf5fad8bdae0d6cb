// What the reader is looking at: a stretch of the run, and a chosen event. A place on the axis is a time,
// or with even spacing an event's index.

const AT_FAILURE = { fewestEvents: 36, mostEvents: 130, beforeFault: 16, logLines: 10 };

class View {
  constructor(run, changed) {
    Object.assign(this, { run, changed, chosen: NONE, chain: new Set() });
    this.isEven = run.length > 1 && run.time[0] === run.time.at(-1);
    [this.from, this.to] = this.limits;
  }

  get span() {
    return this.to - this.from;
  }
  get begin() {
    return this.isEven ? -0.5 : this.run.begin;
  }
  get end() {
    return this.isEven ? this.run.length - 0.5 : this.run.end;
  }

  get limits() {
    const margin = (this.end - this.begin || 1) * 0.03;
    return [this.begin - margin, this.end + margin];
  }

  place(i) {
    return this.isEven ? i : this.run.time[i];
  }
  includes(i) {
    return this.place(i) >= this.from && this.place(i) <= this.to;
  }
  firstEventFrom(place) {
    return firstWhere(this.run.length, (i) => this.place(i) >= place);
  }

  placesOf(fault) {
    if (!this.isEven) return [fault.at, fault.until ?? this.end];
    return [fault.first === NONE ? -1 : fault.first, fault.until === null ? this.end : fault.last];
  }

  show(from, to, reason = "moved") {
    const [low, high] = this.limits;
    const narrowest = this.isEven ? 4 : Math.max(1e-8, high * 1e-12);
    const span = Math.min(Math.max(to - from, narrowest), high - low);
    const slack = high - low - span && span / 4;
    this.from = clamp((from + to - span) / 2, low - slack, high - span + slack);
    this.to = this.from + span;
    this.changed(reason);
  }

  pan(by, reason) {
    this.show(this.from + by, this.to + by, reason);
  }
  centreOn(place, reason) {
    this.pan(place - (this.from + this.to) / 2, reason);
  }

  zoom(factor, around = this.focus) {
    this.show(around - (around - this.from) / factor, around + (this.to - around) / factor);
  }

  get focus() {
    return this.chosen !== NONE && this.includes(this.chosen)
      ? this.place(this.chosen)
      : (this.from + this.to) / 2;
  }

  frame(first, last) {
    const [from, to] = [this.place(first), this.place(last)];
    const span = to - from || (this.end - this.begin) / 50;
    this.show(from - span * 0.04, to + span * 0.1);
  }

  toggleSpacing() {
    const first = Math.min(this.firstEventFrom(this.from), this.run.length - 1);
    const last = Math.max(first, this.firstEventFrom(this.to) - 1);
    this.isEven = !this.isEven;
    if (first === NONE) this.show(...this.limits);
    else this.frame(first, last);
  }

  choose(i) {
    this.chosen = i;
    this.chain = new Set(this.run.chain(i));
    if (i !== NONE && !this.includes(i)) this.centreOn(this.place(i));
    this.changed("chosen");
  }

  /** The last of these events, back to the last few log lines and to what the last fault interrupted. */
  showFailure(events) {
    const { run } = this;
    const recent = events.slice(-AT_FAILURE.mostEvents).reverse();
    const fault = recent.findIndex((i) => run.kind[i] === "fault");
    const logLine = recent
      .filter((i) => run.kind[i] === "log")
      .slice(0, AT_FAILURE.logLines)
      .at(-1);
    const count = Math.max(AT_FAILURE.fewestEvents, fault + AT_FAILURE.beforeFault, recent.indexOf(logLine));
    // A fault that begins before all else needs no room, since its band reaches into view.
    this.frame(
      recent.slice(0, count + 1).findLast((i) => run.kind[i] !== "fault"),
      run.failure,
    );
    this.choose(run.failure);
  }
}
