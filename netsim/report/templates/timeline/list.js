// The events as a list that keeps in step with the picture. Only the rows in sight exist.

const ROW_HEIGHT = 20;

function eventRow(tag, run, view, i) {
  const deed = element("span", { className: "deed" }, run.deed(i));
  deed.style.color = `var(--${run.colourName(i)})`;
  const time = element("time", {}, run.time[i].toFixed(6));
  const who = element("span", { className: "who" }, run.name(run.node[i]));
  return element(
    tag,
    { className: `event ${run.kind[i]}`, title: run.deed(i), onclick: () => view.choose(i) },
    time,
    who,
    deed,
  );
}

class List {
  constructor(run, view, filters, changed) {
    Object.assign(this, { run, view, filters, box: byId("list"), scrolledTo: 0 });
    this.box.onscroll = () => {
      if (this.box.scrollTop === this.scrolledTo) return;
      this.scrolledTo = this.box.scrollTop;
      this.leadPicture();
      changed("scrolled");
    };
  }

  get rowsInSight() {
    return Math.floor(this.box.clientHeight / ROW_HEIGHT);
  }

  leadPicture() {
    const {
      view,
      filters: { shown },
    } = this;
    const middle =
      shown[Math.min(Math.floor(this.box.scrollTop / ROW_HEIGHT + this.rowsInSight / 2), shown.length - 1)];
    if (middle !== undefined && !view.includes(middle)) view.centreOn(view.place(middle), "scrolled");
  }

  followPicture() {
    const { view, filters, box } = this;
    byId("rows").style.height = `${filters.shown.length * ROW_HEIGHT}px`;
    if (view.chosen !== NONE && view.includes(view.chosen)) {
      const top = filters.rowOf(view.chosen) * ROW_HEIGHT;
      const isInSight = top >= box.scrollTop && top + ROW_HEIGHT <= box.scrollTop + box.clientHeight;
      if (!isInSight) box.scrollTop = top - box.clientHeight / 2;
    } else {
      box.scrollTop = filters.rowOf(view.firstEventFrom(view.from)) * ROW_HEIGHT;
    }
    this.scrolledTo = box.scrollTop;
  }

  draw() {
    const {
      run,
      view,
      filters: { shown },
    } = this;
    const first = Math.max(0, Math.floor(this.box.scrollTop / ROW_HEIGHT) - 4);
    const rows = shown.slice(first, first + this.rowsInSight + 10).map((i, offset) => {
      const row = Object.assign(eventRow("div", run, view, i), {
        id: `event-${i}`,
        role: "option",
        ariaSelected: i === view.chosen,
        ariaPosInSet: first + offset + 1,
        ariaSetSize: shown.length,
      });
      row.style.top = `${(first + offset) * ROW_HEIGHT}px`;
      row.classList.toggle("in-chain", view.chain.has(i));
      row.classList.toggle("out-of-view", !view.includes(i));
      return row;
    });
    byId("rows").replaceChildren(...rows);
    this.box.setAttribute("aria-activedescendant", `event-${view.chosen}`);
  }
}
