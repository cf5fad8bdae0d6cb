// The mouse, fingers and keys.

const CLICK_SLACK = 4;

function listenToPointers(run, view, filters, layout, picture) {
  const [canvas, tip] = [byId("picture"), byId("tip")];
  const pressed = new Map();
  let travelled = 0;

  function showTip(pointer) {
    const i = picture.eventAt(pointer.offsetX, pointer.offsetY);
    canvas.style.cursor = i !== NONE || pointer.offsetX < layout.left ? "pointer" : "";
    tip.hidden = i === NONE;
    if (tip.hidden) return;
    const lines = [
      `${instant(run.time[i])}  ${run.name(run.node[i])}`,
      shortened(run.deed(i), 400),
      run.outcome(i),
    ];
    tip.textContent = lines.join("\n").trim();
    tip.style.left = "0";
    tip.style.left = `${Math.min(pointer.clientX + 12, innerWidth - tip.offsetWidth - 8)}px`;
    tip.style.top = `${pointer.clientY + 16}px`;
  }

  canvas.onpointerdown = (pointer) => {
    canvas.setPointerCapture(pointer.pointerId);
    travelled = pressed.size ? Infinity : 0;
    pressed.set(pointer.pointerId, pointer);
    tip.hidden = true;
  };
  canvas.onpointermove = (pointer) => {
    const before = pressed.get(pointer.pointerId);
    if (!before) return showTip(pointer);
    pressed.set(pointer.pointerId, pointer);
    const [right, down] = [pointer.clientX - before.clientX, pointer.clientY - before.clientY];
    const other = [...pressed.values()].find((each) => each !== pointer);
    travelled += Math.hypot(right, down);
    if (other) {
      const gap = (finger) => Math.max(20, Math.abs(finger.clientX - other.clientX));
      view.zoom(
        gap(pointer) / gap(before),
        layout.placeAt(other.clientX - canvas.getBoundingClientRect().left),
      );
    } else if (travelled > CLICK_SLACK) {
      view.pan(-right / layout.scale);
      byId("lanes").scrollTop -= down;
    }
  };
  canvas.onpointerup = ({ pointerId, offsetX, offsetY }) => {
    if (!pressed.delete(pointerId) || travelled > CLICK_SLACK) return;
    if (offsetX >= layout.left) view.choose(picture.eventAt(offsetX, offsetY));
    else if (layout.nodeAt(offsetY) !== NONE) filters.toggleNode(layout.nodeAt(offsetY));
  };
  canvas.onpointercancel = ({ pointerId }) => pressed.delete(pointerId);
  canvas.onpointerleave = () => (tip.hidden = true);
  canvas.addEventListener(
    "wheel",
    (wheel) => {
      // Over the names, the wheel scrolls the lanes.
      if (wheel.offsetX < layout.left) return;
      wheel.preventDefault();
      tip.hidden = true;
      const isSideways = wheel.shiftKey || Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY);
      if (isSideways) view.pan((wheel.deltaX || wheel.deltaY) / layout.scale);
      else view.zoom(Math.exp(-wheel.deltaY * (wheel.ctrlKey ? 0.01 : 0.003)), layout.placeAt(wheel.offsetX));
    },
    { passive: false },
  );
}

function listenToKeysAndButtons(run, view, filters) {
  const goTo = (i) => i !== undefined && i !== NONE && view.choose(i);

  function step(rows) {
    const from = view.chosen === NONE ? view.firstEventFrom(view.from) : view.chosen;
    const row = filters.rowOf(from);
    const isBetweenRows = filters.shown[row] !== view.chosen;
    goTo(filters.shown[clamp(row + rows - (isBetweenRows && rows > 0), 0, filters.shown.length - 1)]);
  }

  const actions = {
    "+": () => view.zoom(2),
    "=": () => view.zoom(2),
    "-": () => view.zoom(0.5),
    0: () => view.show(...view.limits),
    f: () => run.failure !== NONE && view.showFailure(filters.shown),
    e: () => view.toggleSpacing(),
    c: () => goTo(run.cause[view.chosen]),
    n: () =>
      view.chosen !== NONE &&
      goTo(run.effects(view.chosen).sort((a, b) => run.isMessage(b) - run.isMessage(a))[0]),
    "/": () => byId("search").focus(),
    escape: () => filters.reset(),
    arrowleft: () => view.pan(-view.span / 5),
    arrowright: () => view.pan(view.span / 5),
    arrowup: () => step(-1),
    arrowdown: () => step(1),
    pageup: () => step(-10),
    pagedown: () => step(10),
    home: () => step(-Infinity),
    end: () => step(Infinity),
  };
  for (const [id, key] of Object.entries({
    "zoom-in": "+",
    "zoom-out": "-",
    whole: "0",
    "to-failure": "f",
    even: "e",
  })) {
    byId(id).onclick = actions[key];
  }
  document.onkeydown = (press) => {
    const key = press.key.toLowerCase();
    if (press.ctrlKey || press.metaKey || press.altKey) return;
    if (press.target.tagName === "INPUT") {
      if (key !== "enter") return;
      byId("list").focus();
      step(1);
    } else if (Object.hasOwn(actions, key)) {
      press.preventDefault();
      actions[key]();
    }
  };
}
