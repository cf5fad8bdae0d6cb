"""The timeline as a reader meets it."""

from typing import NamedTuple

import networkx as nx
import pytest

import netsim
from netsim.kernel.events import Event, EventLog, FaultSpan
from netsim.report import timeline_record


class Ask(NamedTuple):
    term: int


class Vote(NamedTuple):
    granted: bool


class Voter(netsim.Agent):
    """Raft's election for one term, with the vote kept only in memory. Nodes 0 and 2 stand."""

    vote, leads = None, False

    def on_start(self, net):
        if net.id != 1:
            net.set_timer(0.1 + 0.05 * net.id, 0)

    def on_restart(self, net):
        net.log(f"is back with vote={self.vote}")

    def on_timer(self, net, tag):
        self.vote = net.id
        net.broadcast(Ask(1))

    def on_message(self, net, sender, message):
        if isinstance(message, Ask):
            if is_free := self.vote is None:
                self.vote = sender
                net.log(f"votes for {sender}")
            net.send(sender, Vote(is_free))
        elif message.granted:
            self.leads = True
            net.log(f"{net.id} leads")


class Election(netsim.Protocol):
    def agent(self, node):
        return Voter(node)

    def invariant(self, state):
        if sum(voter.leads for voter in state.agents) > 1:
            raise AssertionError("two leaders")


@pytest.fixture(scope="module")
def two_leaders():
    faults = [netsim.Cut([(0, 2)], until=0.14), netsim.Crash([1], at=0.15, until=0.16)]
    network = netsim.Network(nx.complete_graph(3), delay=netsim.Constant(0.01))
    with pytest.raises(AssertionError) as caught:
        netsim.Simulation(network, Election(), seed=7, faults=faults, trace=True).run(duration=1)
    return netsim.explain(caught.value, command="netsim run election.toml")


def settled(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page


def drawn(page):
    """The text in the picture, with its place."""
    return dict(settled(page).evaluate("[...drawn]"))


def rows(page, within="#list"):
    return settled(page).locator(f"{within} .deed").all_text_contents()


def chosen(page):
    return settled(page).text_content("#details .contents")


def click_on(page, text):
    x, y = drawn(page)[text]
    page.click("#picture", position={"x": x + 3, "y": y})


def test_the_first_screen_tells_of_the_forgotten_vote(open_timeline, two_leaders):
    page = open_timeline(two_leaders)
    header = page.inner_text("header")
    assert all(part in header for part in ("two leaders", "0.22 s on node 2", "seed 7", "run election.toml"))
    picture = drawn(page)
    story = ["votes for 0", "crash 1, for 10 ms", "is back with vote=None", "votes for 2"]
    assert sorted(story, key=lambda text: picture[text][0]) == story
    lanes = [picture[f"node {node}"][1] for node in range(3)]
    for text, node in {**dict.fromkeys(story, 1), "0 leads": 0, "2 leads": 2, "two leaders": 2}.items():
        assert min(lanes, key=lambda y: abs(y - picture[text][1])) == lanes[node], text
    assert rows(page, "#causes")[:10] == [
        *("2 leads", "receives from node 1: Vote(granted=True)"),
        *("votes for 2", "receives from node 2: Ask(term=1)", "timer 0 fires"),
        *("is back with vote=None", "end of crash 1", "crash 1, for 10 ms", "end of cut 0–2"),
        "votes for 0",
    ]

    click_on(page, "votes for 0")
    assert chosen(page) == "At 0.11 s, node 1: votes for 0"
    assert page.text_content("#list [aria-selected=true] .deed") == "votes for 0"
    for cause in (
        "receives from node 0: Ask",
        "sends to node 1: Ask",
        "timer 0 fires",
        "sets timer 0 for 100 ms",
    ):
        page.keyboard.press("c")
        assert cause in chosen(page) and cause in page.text_content("#list [aria-selected=true]")
    page.keyboard.press("f")
    assert "fails with AssertionError" in chosen(page)
    page.keyboard.press("ArrowUp")
    assert chosen(page).endswith("2 leads")


def test_filters_and_zoom(open_timeline, two_leaders):
    page = open_timeline(two_leaders)
    # Tall enough for the list to hold every row.
    page.set_viewport_size({"width": 1280, "height": 2000})
    everything = rows(page)

    def shown():
        found = rows(page)[:-1]
        page.click("#reset")
        return found

    page.fill("#search", "VOTES for")
    assert "0 leads" not in drawn(page) and shown() == ["votes for 0", "votes for 2"]
    page.click("[aria-label=Types] >> text=Vote")
    assert shown() == [row for row in everything[:-1] if "Vote(" not in row]
    page.click("[aria-label=Show] >> text=messages", modifiers=["Shift"])
    page.click("[aria-label=Fates] >> text=lost: cut link", modifiers=["Shift"])
    assert shown() == ["sends to node 2: Ask(term=1)", "✕ lost: cut link, to node 2: Ask(term=1)"]
    page.fill("#nodes", "0, nobody")
    assert "No node is named nobody" in page.text_content("#count")
    found = shown()
    assert "0 leads" in found and "votes for 0" not in found and rows(page) == everything

    x, y = drawn(page)["crash 1, for 10 ms"]
    page.hover("#picture", position={"x": x + 50, "y": y})
    assert "crash 1, for 10 ms" in page.text_content("#tip")
    page.mouse.wheel(0, -600)
    page.wait_for_function("() => !drawn.has('two leaders') && drawn.has('is back with vote=None')")
    page.keyboard.press("0")
    page.keyboard.press("e")
    assert {"two leaders", "votes for 0"} <= drawn(page).keys()
    page.set_viewport_size({"width": 360, "height": 700})
    assert settled(page).evaluate("document.documentElement.scrollWidth") == 360


def test_users_text_stays_text(open_timeline):
    text = "</script><img src=x onerror=alert(1)><!-- {{ 7*7 }}"
    events = [
        Event(0.0, "fault", 0, None, 0, "crash", text),
        Event(0.1, "send", 0, 1, 0, text, text),
        Event(0.2, "deliver", 1, 0, 0, text, text),
        Event(0.2, "log", 1, text="half a pair: \ud800"),
        Event(0.2, "log", 1, text=text),
        Event(0.2, "failure", 1, label="Error", text=text),
    ]
    log = EventLog(
        events, [FaultSpan("crash", text, 0.0, None, (0,), ())], ["__proto__", text], 0.2, 2**63 + 1, 0, text
    )
    page = open_timeline(log, title=text, command=text)
    click_on(page, text)
    page.mouse.move(0, 0)
    assert page.text_content("h1") == f"Error: {text}" and str(2**63 + 1) in page.text_content("#facts")
    assert page.text_content("#command") == page.text_content("#notes") == text
    assert f"receives from __proto__: {text}" in rows(page) and chosen(page).endswith(text)
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2


def test_a_long_run_of_many_nodes(open_timeline, monkeypatch):
    monkeypatch.setattr(timeline_record, "MAX_EVENTS", 100_000)
    events = []
    for number in range(50_500):
        sender, receiver, what = number % 300, (number + 1) % 300, (number, "Token", f"Token({number})")
        events.append(Event(number / 1000, "send", sender, receiver, *what))
        events.append(Event((number + 1) / 1000, "deliver", receiver, sender, *what))
    events.append(Event(50.5, "failure", 100, label="Error"))
    page = open_timeline(EventLog(events, [], list(map(str, range(300))), 50.5, 0, 0, ""))
    assert "the last of 101,001: the first 1,001, up to 0.501 s, are left out" in page.text_content("#notes")
    assert [text for text in drawn(page) if text.startswith("node")] == ["node 99", "node 100", "node 101"]
    page.keyboard.press("Escape")
    page.keyboard.press("0")
    assert {"node 95", "node 100"} <= drawn(page).keys() and "Too many" in page.text_content("#hint")
    assert len(rows(page)) < 40
    page.keyboard.press("f")
    page.evaluate("document.getElementById('list').scrollTop /= 2")
    page.wait_for_function("() => [...drawn.keys()].some(text => /^25\\.\\d+ s$/.test(text))")
    page.fill("#search", "Token(31337)")
    assert rows(page)[:-1] == ["sends to node 138: Token(31337)", "receives from node 137: Token(31337)"]


def test_a_run_in_which_nothing_happened(open_timeline):
    network = netsim.Network(nx.path_graph(2))
    page = open_timeline(netsim.Simulation(network, netsim.Agent, trace=True).run(duration=1))
    for key in "e", "+", "ArrowDown", "c", "n", "f", "End", "e", "0":
        page.keyboard.press(key)
        settled(page)
    assert page.text_content("#hint") == "Nothing was recorded in this run."
    assert {"node 0", "node 1", "0.5 s"} <= drawn(page).keys() and page.is_hidden("#to-failure")
