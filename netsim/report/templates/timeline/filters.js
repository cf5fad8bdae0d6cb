// Which events and lanes are shown, and the controls that decide it.

const FEW_NODES = 8;
const HIDDEN_AT_FIRST = "timers set";

class Filters {
  constructor(run, changed) {
    Object.assign(this, { run, changed, only: null, chips: [] });
    this.hidden = { Show: new Set([HIDDEN_AT_FIRST]), Types: new Set(), Fates: new Set() };
    this.numbers = new Map(
      run.nodes.flatMap((name, node) => [
        [run.name(node), node],
        [name, node],
      ]),
    );
    this.addChips();
    byId("search").oninput = byId("nodes").oninput = () => this.apply();
    byId("reset").onclick = () => this.reset();
    this.apply();
  }

  addChips() {
    const { run } = this;
    const counts = { Show: new Map(), Types: new Map(), Fates: new Map() };
    const count = (family, value) => counts[family].set(value, (counts[family].get(value) ?? 0) + 1);
    for (let i = 0; i < run.length; i++) {
      const isHeadOfMessage = run.isMessage(i) && run.start[i] === NONE;
      if (isHeadOfMessage) {
        count("Types", run.label[i]);
        count("Fates", run.fate(i));
      }
      if (run.kind[i] === "timer" || (run.group[i] && run.start[i] === NONE)) count("Show", run.group[i]);
    }
    for (const [family, values] of Object.entries(counts)) {
      const names = [...values.keys()].sort();
      const chips = names.map((name) => this.chip(family, name, values.get(name), names));
      const title = element("span", { className: "aside" }, family);
      if (chips.length)
        byId("chips").append(
          element("div", { className: "group", role: "group", ariaLabel: family }, title, ...chips),
        );
    }
  }

  chip(family, value, number, siblings) {
    const hidden = this.hidden[family];
    const button = element(
      "button",
      { className: "chip", title: "Click to hide or show. Shift-click for only this." },
      value,
      element("small", {}, grouped(number)),
    );
    if (family === "Types") button.style.color = `var(--${this.run.types.get(value)})`;
    button.onclick = (click) => {
      if (click.shiftKey) siblings.forEach((sibling) => hidden.add(sibling));
      if (!hidden.delete(value)) hidden.add(value);
      this.apply();
    };
    this.chips.push({ button, hidden, value });
    return button;
  }

  reset() {
    Object.values(this.hidden).forEach((hidden) => hidden.clear());
    this.hidden.Show.add(HIDDEN_AT_FIRST);
    byId("search").value = byId("nodes").value = "";
    this.showOnly(null);
  }

  showOnly(events) {
    this.only = events;
    this.apply();
  }

  toggleNode(node) {
    const name = this.run.nodes[node];
    byId("nodes").value = byId("nodes").value === name ? "" : name;
    this.apply();
  }

  namedNodes() {
    const typed = byId("nodes").value;
    const names = this.numbers.has(typed)
      ? [typed]
      : typed
          .split(",")
          .map((name) => name.trim())
          .filter(Boolean);
    const known = names.filter((name) => this.numbers.has(name));
    return [
      new Set(known.map((name) => this.numbers.get(name))),
      names.filter((name) => !known.includes(name)),
    ];
  }

  /** An event that was reached by way of causes is shown, whatever the filters say, until they next change. */
  reveal(i) {
    if (i !== NONE && this.shown[this.rowOf(i)] !== i) this.apply([this.run.first(i), i]);
  }

  apply(revealed = []) {
    const { run, hidden, only } = this;
    const sought = byId("search").value.trim().toLowerCase();
    const matching = new Set(sought ? run.strings.filter((text) => text.toLowerCase().includes(sought)) : []);
    const [nodes, unknown] = this.namedNodes();
    const passes = (i) =>
      (only ? only.has(i) : !hidden.Show.has(run.group[i])) &&
      (!run.isMessage(i) || !(hidden.Types.has(run.label[i]) || hidden.Fates.has(run.fate(i)))) &&
      (!sought || matching.has(run.text[i]) || matching.has(run.label[i])) &&
      (!nodes.size || run.nodesOf(i).some((node) => nodes.has(node)));

    this.shown = [];
    for (let i = 0; i < run.length; i++)
      if (i === run.failure || passes(i) || revealed.includes(i)) this.shown.push(i);
    this.faults = hidden.Show.has("faults") ? [] : run.faults;
    const isNarrowed =
      Boolean(only || sought || nodes.size || hidden.Types.size || hidden.Fates.size) ||
      [...hidden.Show].some((group) => group !== HIDDEN_AT_FIRST);
    this.chooseLanes(isNarrowed, nodes);

    for (const chip of this.chips) chip.button.ariaPressed = !chip.hidden.has(chip.value);
    byId("reset").hidden = !isNarrowed && !unknown.length;
    byId("nodes").ariaInvalid = unknown.length > 0;
    const nodesShown = this.lanes.length - this.laneOf.has(NONE);
    byId("count").textContent =
      `${grouped(this.shown.length)} of ${counted(run.length, "event")}` +
      (nodesShown < run.nodes.length
        ? `, on ${grouped(nodesShown)} of ${grouped(run.nodes.length)} nodes`
        : "") +
      (unknown.length ? `. No node is named ${shortened(unknown.join(", "), 40)}.` : "");
    this.changed("filtered");
  }

  /** Among many nodes, a filter also takes away the lanes that it leaves empty. NONE is the network's lane. */
  chooseLanes(isNarrowed, named) {
    const { run } = this;
    const used = new Set(named);
    let needsNetwork = this.faults.some((fault) => fault.isOfLinks);
    for (const i of this.shown) {
      used.add(run.node[i]).add(run.peer[i]);
      needsNetwork ||= run.node[i] === NONE && run.fault[i] === NONE;
    }
    const keepsAll = !isNarrowed || run.nodes.length <= FEW_NODES;
    this.lanes = [...run.nodes.keys()].filter((node) => keepsAll || used.has(node));
    if (needsNetwork) this.lanes.unshift(NONE);
    this.laneOf = new Map(this.lanes.map((node, lane) => [node, lane]));
  }

  /** The row of the list at which an event is, or would be. */
  rowOf(i) {
    return firstWhere(this.shown.length, (row) => this.shown[row] >= i);
  }
}
