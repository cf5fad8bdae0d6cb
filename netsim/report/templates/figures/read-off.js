// Shows the numbers of the mark that is pointed at, tapped, or reached with the arrow keys.
(() => {
  const REACH = 40, COINCIDENT = 1.5, MOST_AT_ONCE = 4;
  const parsed = new WeakMap();
  const ring = Object.assign(document.createElement("div"), { className: "ring" });
  const box = Object.assign(document.createElement("div"), { className: "reading", role: "status" });
  let current = null;

  function seriesOf(plot) {
    if (!parsed.has(plot)) {
      parsed.set(plot, JSON.parse(plot.dataset.marks).map(({ series, quantity, marks }, row) =>
        marks.map(([x, y, where, value, interval, ...more], column) => {
          const lines = [series, where, `${quantity}: ${value}`, interval && `95% interval: ${interval}`, ...more];
          return { plot, row, column, x, y, text: lines.filter(Boolean).join("\n") };
        })));
    }
    return parsed.get(plot);
  }

  const plotOf = (event) => event.target.closest?.(".plot[data-marks]");
  const scaleOf = (plot) => plot.clientWidth / plot.firstElementChild.viewBox.baseVal.width;
  const distance = (one, other) => Math.hypot(one.x - other.x, one.y - other.y);
  const least = (marks, size) => marks.reduce((best, mark) => (size(mark) < size(best) ? mark : best));

  function hide() {
    ring.remove();
    box.remove();
    current = null;
  }

  function show(mark, hidden = []) {
    const { plot } = (current = mark), scale = scaleOf(plot), x = mark.x * scale, y = mark.y * scale;
    const texts = [mark, ...hidden].slice(0, MOST_AT_ONCE).map((each) => each.text);
    if (hidden.length >= MOST_AT_ONCE) texts.push(`and ${hidden.length + 1 - MOST_AT_ONCE} more here`);
    if (box.parentNode !== plot) plot.append(ring, box);
    box.replaceChildren(...texts.map((textContent) => Object.assign(document.createElement("p"), { textContent })));
    Object.assign(ring.style, { left: `${x}px`, top: `${y}px` });
    // Above the mark, where a finger does not cover it, unless the window ends there.
    const fitsAbove = plot.getBoundingClientRect().top + y - 14 > box.offsetHeight;
    box.style.left = `${Math.max(0, Math.min(x - box.offsetWidth / 2, plot.clientWidth - box.offsetWidth))}px`;
    box.style.top = `${fitsAbove ? y - 14 - box.offsetHeight : y + 14}px`;
  }

  function point(event) {
    const plot = plotOf(event);
    if (!plot) return current?.plot === document.activeElement && event.type !== "pointerdown" ? null : hide();
    const { left, top } = plot.getBoundingClientRect(), scale = scaleOf(plot), marks = seriesOf(plot).flat();
    const place = { x: (event.clientX - left) / scale, y: (event.clientY - top) / scale };
    const mark = least(marks, (each) => distance(each, place));
    if (distance(mark, place) * scale > REACH) return hide();
    // Series that agree hide one another, and a pointer could never reach those below.
    const others = seriesOf(plot).filter((_, row) => row !== mark.row);
    const nearest = others.map((series) => least(series, (each) => distance(each, mark)));
    show(mark, nearest.filter((each) => distance(each, mark) < COINCIDENT));
  }

  function step(event) {
    const plot = plotOf(event);
    if (!plot || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Escape") return hide();
    const all = seriesOf(plot), { row, column } = current?.plot === plot ? current : all[0][0], own = all[row];
    const along = (to) => own[Math.max(0, Math.min(to, own.length - 1))];
    const across = (by) => {
      if (all.length === 1) return along(column + by);
      const next = all.at((row + by) % all.length);
      return next.length === own.length ? next[column] : least(next, (each) => Math.abs(each.x - own[column].x));
    };
    const moves = {
      ArrowLeft: () => along(column - 1), ArrowRight: () => along(column + 1),
      ArrowUp: () => across(-1), ArrowDown: () => across(1),
      Home: () => along(0), End: () => along(Infinity),
    };
    if (event.key in moves) {
      event.preventDefault();
      show(moves[event.key]());
    }
  }

  addEventListener("pointermove", point);
  addEventListener("pointerdown", point);
  addEventListener("keydown", step);
  addEventListener("focusin", (event) => {
    const plot = plotOf(event);
    if (plot?.matches(":focus-visible")) show(seriesOf(plot)[0][0]);
  });
  addEventListener("focusout", (event) => event.target === current?.plot && hide());
  addEventListener("resize", hide);
})();
