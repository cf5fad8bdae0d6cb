// The chosen event in full, with what led to it and what it led to.

const CAUSES_LISTED = 40;
const EFFECTS_LISTED = 20;
const FAULTS_LISTED = 5;
const LINES_BEFORE_A_STEP = 6;

/** A chain of causes, the latest first, with each step's log lines and the last ones, and faults, before it. */
function storyOf(run, chain) {
  const steps = new Set(chain);
  const room = new Map();
  const story = [];
  for (let i = chain[0]; i >= chain.at(-1); i--) {
    if (steps.has(i)) room.set(run.node[i], LINES_BEFORE_A_STEP);
    if (steps.has(i) || (run.kind[i] === "log" && steps.has(run.cause[i]))) story.push(i);
    else if (run.kind[i] === "log" || run.fault[i] !== NONE) {
      const nodes = run.nodesOf(i).filter((node) => room.get(node) > 0);
      for (const node of nodes) room.set(node, room.get(node) - 1);
      if (nodes.length) story.push(i);
    }
  }
  return story;
}

function drawDetails(run, view, filters) {
  const [box, i] = [byId("details"), view.chosen];
  const aside = (text) => element("p", { className: "aside" }, text);
  const heading = (...parts) => element("h2", {}, ...parts);
  const rows = (events) =>
    events.map((each) => {
      const row = eventRow("button", run, view, each);
      row.classList.toggle("in-chain", view.chain.has(each));
      return row;
    });
  if (box.contains(document.activeElement)) byId("list").focus({ preventScroll: true });
  box.scrollTop = 0;
  if (i === NONE) return box.replaceChildren(aside("Click an event to see its contents and what led to it."));

  const who = run.node[i] === NONE ? "" : `, ${run.name(run.node[i])}`;
  const parts = [
    element(
      "p",
      { className: "contents" },
      element("b", {}, `At ${instant(run.time[i])}${who}: `),
      run.deed(i),
    ),
  ];
  if (run.outcome(i)) parts.push(aside(run.outcome(i)));
  const inForce = run.faults.filter((fault) => fault.first < i && (fault.until === null || fault.last > i));
  if (inForce.length) {
    const more =
      inForce.length > FAULTS_LISTED ? `; and ${grouped(inForce.length - FAULTS_LISTED)} more` : "";
    parts.push(
      aside(
        `Faults in force: ${inForce
          .slice(0, FAULTS_LISTED)
          .map((fault) => fault.text)
          .join("; ")}${more}`,
      ),
    );
  }

  const chain = [...view.chain];
  if (chain.length > 1) {
    const only = element(
      "button",
      { id: "only-chain", ariaPressed: Boolean(filters.only) },
      "Show only these",
    );
    only.onclick = () => {
      const story = storyOf(run, chain);
      filters.showOnly(filters.only ? null : new Set(story.flatMap((each) => [each, run.first(each)])));
      if (filters.only) view.frame(story[Math.min(story.length - 1, CAUSES_LISTED)], i);
    };
    // An arrival says all that its send would.
    const isImplied = (each) =>
      run.isMessage(each) && run.finish[each] !== NONE && run.finish[each] < i && each !== chain.at(-1);
    const listed = storyOf(run, chain.slice(0, CAUSES_LISTED)).filter(
      (each) => each !== i && !isImplied(each),
    );
    parts.push(heading("What led to it, the latest first ", only));
    parts.push(element("div", { id: "causes" }, ...rows(listed)));
  }
  const origin = chain.at(-1);
  if (chain.length > CAUSES_LISTED) {
    parts.push(aside(`The chain has ${grouped(chain.length)} steps. Click an earlier one to go on.`));
  } else if (run.fault[origin] === NONE) {
    const why = run.notes.length ? "see the note above" : "the start, a slot, a sleep or a script leaves none";
    parts.push(aside(`No earlier cause is on record: ${why}.`));
    const node = run.node[origin];
    const before = origin && node !== NONE ? run.node.lastIndexOf(node, origin - 1) : origin - 1;
    if (before !== NONE)
      parts.push(heading(`Before that${node === NONE ? "" : ` on ${run.name(node)}`}`), ...rows([before]));
  }

  if (i === run.failure) {
    const starts = run.faults.map((fault) => fault.first).filter((first) => first !== NONE);
    if (starts.length)
      parts.push(heading("The last faults"), ...rows(starts.slice(-FAULTS_LISTED).reverse()));
  }

  const effects = run.effects(i);
  if (effects.length) parts.push(heading("What it led to"), ...rows(effects.slice(0, EFFECTS_LISTED)));
  if (effects.length > EFFECTS_LISTED)
    parts.push(aside(`And ${grouped(effects.length - EFFECTS_LISTED)} more.`));
  box.replaceChildren(...parts);
}
