"""The size and speed of a timeline: `python benchmarks/timeline.py`. It needs Playwright and a `chromium`.

Nodes on a ring with chords pass numbered rumours on. An action's time runs from its key press or input to
the end of the frame that shows it, and is the median of seven. The browser draws without a GPU.
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import networkx as nx
from playwright.sync_api import sync_playwright

import netsim

QUIET = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)
TIMED = """async ([key, text]) => {
  await new Promise(requestAnimationFrame);
  const begin = performance.now(), search = document.getElementById("search");
  if (key) document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  else Object.assign(search, { value: text }).dispatchEvent(new Event("input"));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - begin;
}"""


class Rumour(NamedTuple):
    number: int
    value: float


class Gossip(netsim.Agent):
    def on_start(self, net):
        net.set_timer(net.exponential(0.1), 0)

    def on_timer(self, net, tag):
        net.broadcast(Rumour(net.integer(10**6), net.random()))
        self.on_start(net)


def events_of(nodes, count):
    graph = nx.circulant_graph(nodes, [1, 2])
    network = netsim.Network(graph, loss=netsim.IID(0.1), delay=netsim.Exponential(mean=0.03))
    # A timer is set and fires, and four messages begin and end.
    return netsim.Simulation(network, Gossip, trace=True).run(duration=count / 100 / nodes).events


def measure(page, path, log):
    cpu = time.process_time()
    netsim.report.write_timeline(log, path)
    cpu = time.process_time() - cpu
    loads = []
    for _ in range(3):
        page.goto(path.as_uri())
        loads.append(
            page.wait_for_function("() => 'ready' in document.body.dataset && performance.now()").json_value()
        )

    def timed(*actions):
        return statistics.median(page.evaluate(TIMED, action) for action in actions)

    # Every step from the whole run down to single messages, of which the slowest counts.
    steps = []
    for _ in range(7):
        timed(("0", ""))
        steps.append([timed(("+", "")) for _ in range(10)])
    zoom = max(map(statistics.median, zip(*steps, strict=True)))
    timed(("0", ""))
    search = timed(*(("", f"number={digit}") for digit in range(1, 8)))
    print(
        f"| {len(log):,} | {len(log.nodes)} | {path.stat().st_size / 1e6:.2f} MB | {cpu:.2f} s "
        f"| {statistics.median(loads) / 1000:.2f} s | {zoom:.0f} ms | {search:.0f} ms |"
    )


def main():
    logs = [events_of(*size) for size in [(5, 1000), (5, 100_000), (500, 100_000), (5, 245_000)]]
    print("| events | nodes | file | write | open | slowest zoom step | search |")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET.split())
        page = browser.new_page(viewport={"width": 1366, "height": 800})
        for log in logs:
            measure(page, Path(folder, "timeline.html"), log)


if __name__ == "__main__":
    main()
