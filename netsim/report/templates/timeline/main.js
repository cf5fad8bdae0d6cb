// Puts the parts together, and draws again once a frame if anything has changed.

const MOST_LANES_AT_OPENING = 20;

function drawHeader(run) {
  const hasFailed = run.failure !== NONE;
  const seed = `seed ${run.seed}${run.replication === "0" ? "" : `, replication ${run.replication}`}`;
  const size = `${counted(run.nodes.length, "node")}, ${counted(run.faults.length, "fault")}`;
  const node = hasFailed && run.node[run.failure] !== NONE ? ` on ${run.name(run.node[run.failure])}` : "";
  const outcome = hasFailed ? run.contents(run.failure) : `${instant(run.end)} of simulated time`;
  const headline = run.title && !hasFailed ? `${run.title}: ${outcome}` : outcome;
  document.title = `${shortened(headline, 80)} · netsim`;
  document.body.classList.toggle("failed", hasFailed);
  byId("headline").textContent = headline;
  const failed = run.title ? `The run “${run.title}” failed` : "Failed";
  const ending = hasFailed ? `${failed} at ${instant(run.time[run.failure])}${node}` : "Ran";
  byId("facts").textContent = `${ending} with ${seed}; ${size}.`;
  byId("notes").append(...run.notes.map((note) => element("li", {}, note)));
  byId("to-failure").hidden = !hasFailed;
  byId("replay").hidden = !run.command;
  byId("command").textContent = run.command;
  byId("copy").onclick = async () => {
    getSelection().selectAllChildren(byId("command"));
    await navigator.clipboard.writeText(run.command);
    byId("copy").textContent = "Copied";
  };
}

function start(run) {
  const changes = new Set();
  function changed(what) {
    if (!changes.size) requestAnimationFrame(draw);
    changes.add(what);
  }

  const view = new View(run, changed);
  const filters = new Filters(run, changed);
  const layout = new Layout(run, view, filters);
  const picture = new Picture(run, view, filters, layout);
  const overview = new Overview(run, view, filters);
  const list = new List(run, view, filters, changed);

  function draw() {
    if (changes.has("chosen")) filters.reveal(view.chosen);
    const what = new Set(changes);
    changes.clear();
    layout.measure();
    if (what.has("chosen") || what.has("filtered")) {
      if (view.chosen !== NONE) layout.bringIntoSight(run.node[view.chosen]);
      drawDetails(run, view, filters);
    }
    if (what.has("chosen") || what.has("filtered") || what.has("moved")) list.followPicture();
    picture.draw();
    overview.draw();
    list.draw();
    byId("even").ariaPressed = view.isEven;
    document.body.dataset.ready = "";
  }

  drawHeader(run);
  document.body.style.setProperty("--name-width", `${Math.min(layout.longestName, 14)}ch`);
  listenToPointers(run, view, filters, layout, picture);
  listenToKeysAndButtons(run, view, filters);
  byId("lanes").onscroll = () => changed("scrolled");
  darkMode.addEventListener("change", () => changed("colours"));
  new ResizeObserver(() => changed("resized")).observe(byId("stage"));
  if (run.failure === NONE) return;
  if (run.nodes.length > MOST_LANES_AT_OPENING && run.node[run.failure] !== NONE)
    filters.toggleNode(run.node[run.failure]);
  view.showFailure(filters.shown);
}

start(new Run(await unpacked(byId("record").textContent)));
