// The chosen event in full, with what led to it and what it led to.

const CAUSES_LISTED = 40;
const EFFECTS_LISTED = 20;
const FAULTS_LISTED = 5;

/** The chain of causes, the latest first, with the log lines of its steps and the faults that its nodes met. */
function storyOf(run, chain) {
  const steps = new Set(chain);
  const nodes = new Set(chain.map((i) => run.node[i]));
  const story = [];
  for (let i = chain.at(-1); i <= chain[0]; i++) {
    const isFault = run.fault[i] !== NONE && run.nodesOf(i).some((node) => nodes.has(node));
    if (isFault) steps.add(i);
    if (steps.has(i) || (run.kind[i] === "log" && steps.has(run.cause[i]))) story.push(i);
  }
  return story.reverse();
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
    parts.push(element("div", { id: "causes" }, ...rows(listed.slice(0, 3 * CAUSES_LISTED))));
  }
  const origin = chain.at(-1);
  if (chain.length > CAUSES_LISTED) {
    parts.push(aside(`The chain has ${grouped(chain.length)} steps. Click an earlier one to go on.`));
  } else if (run.fault[origin] === NONE) {
    parts.push(
      aside("No earlier cause is on record: the start of the run, a slot, a sleep or a script leaves none."),
    );
    const node = run.node[origin];
    const before = origin && node !== NONE ? run.node.lastIndexOf(node, origin - 1) : origin - 1;
    if (before !== NONE)
      parts.push(heading(`Before that${node === NONE ? "" : ` on ${run.name(node)}`}`), ...rows([before]));
  }

  if (i === run.failure) {
    const starts = run.faults.map((fault) => fault.first).filter((first) => first !== NONE);
    if (starts.length) parts.push(heading("The last faults"), ...rows(starts.slice(-FAULTS_LISTED).reverse()));
  }

  const effects = run.effects(i);
  if (effects.length) parts.push(heading("What it led to"), ...rows(effects.slice(0, EFFECTS_LISTED)));
  if (effects.length > EFFECTS_LISTED)
    parts.push(aside(`And ${grouped(effects.length - EFFECTS_LISTED)} more.`));
  box.replaceChildren(...parts);
}
