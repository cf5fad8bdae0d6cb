"""Raft's election and log replication, with an invariant, and with a classic bug as a setting.

The rules are those of figure 2 in Ongaro and Ousterhout's paper. A leader invents one command at each
heartbeat. What must outlive a crash is in `net.storage`: the term, the vote and the log.
"""

from typing import Any, ClassVar, NamedTuple

import netsim

STAND, BEAT = 0, 1
BATCH = 16


class Entry(NamedTuple):
    term: int
    command: str


class Canvass(NamedTuple):
    term: int
    newest: tuple[int, int]
    """The term of the candidate's last entry, and the length of its log."""


class Ballot(NamedTuple):
    term: int
    in_favour: bool


class Replicate(NamedTuple):
    term: int
    after: int
    """How many entries come before these."""
    term_before: int
    entries: tuple[Entry, ...]
    committed: int


class Receipt(NamedTuple):
    term: int
    fits: bool
    length: int
    """How much of the leader's log the follower is sure to have."""


class Server(netsim.Agent):
    def __init__(self, node: netsim.Node, settings: "Raft") -> None:
        self.settings, self.majority = settings, node.count // 2 + 1
        self.disk = node.storage
        self.log: list[Entry] = self.disk.setdefault("log", [])
        self.disk.setdefault("term", 0)
        if settings.forgets_vote or "vote" not in self.disk:
            self.disk["vote"] = None
        self.committed = 0
        self.supporters: set[int] = set()
        self.is_leader = False
        self.followers = node.neighbors
        self.sure: dict[int, int] = {}
        self.guess: dict[int, int] = {}

    @property
    def term(self) -> int:
        return self.disk["term"]

    def term_at(self, length: int) -> int:
        return self.log[length - 1].term if length else 0

    def on_start(self, net: netsim.Context) -> None:
        self.wait(net)

    def on_restart(self, net: netsim.Context) -> None:
        net.log(f"is back in term {self.term}, with its vote for {self.disk['vote']}")
        self.wait(net)

    def wait(self, net: netsim.Context) -> None:
        net.cancel_timer(STAND)
        net.set_timer(self.settings.timeout * (1 + net.random()), STAND)

    def on_timer(self, net: netsim.Context, tag: int) -> None:
        if tag == BEAT:
            return self.lead(net)
        self.disk.update(term=self.term + 1, vote=net.id)
        self.supporters = {net.id}
        net.log(f"stands in term {self.term}")
        net.broadcast(Canvass(self.term, (self.term_at(len(self.log)), len(self.log))))
        self.wait(net)

    def lead(self, net: netsim.Context) -> None:
        self.log.append(Entry(self.term, f"{net.id}:{len(self.log)}"))
        for follower, after in self.guess.items():
            entries = tuple(self.log[after : after + BATCH])
            net.send(follower, Replicate(self.term, after, self.term_at(after), entries, self.committed))
        net.set_timer(self.settings.heartbeat, BEAT)

    def on_message(self, net: netsim.Context, sender: int, message: Any) -> None:
        if message.term > self.term:
            self.disk.update(term=message.term, vote=None)
            self.supporters = set()
            if self.is_leader:
                self.is_leader = False
                net.cancel_timer(BEAT)
                self.wait(net)
        is_current = message.term == self.term
        if isinstance(message, Replicate):
            net.send(sender, self.follow(net, message) if is_current else Receipt(self.term, False, 0))
        elif isinstance(message, Canvass):
            net.send(sender, Ballot(self.term, is_current and self.vote(net, sender, message)))
        elif is_current and isinstance(message, Receipt):
            self.count_receipt(sender, message)
        elif is_current and message.in_favour and self.supporters:
            self.count_vote(net, sender)

    def vote(self, net: netsim.Context, candidate: int, canvass: Canvass) -> bool:
        is_behind = canvass.newest < (self.term_at(len(self.log)), len(self.log))
        if is_behind or self.disk["vote"] not in (None, candidate):
            return False
        self.disk["vote"] = candidate
        net.log(f"votes for {candidate} in term {self.term}")
        self.wait(net)
        return True

    def count_vote(self, net: netsim.Context, voter: int) -> None:
        self.supporters.add(voter)
        if len(self.supporters) >= self.majority:
            net.log(f"leads term {self.term}")
            self.is_leader, self.supporters = True, set()
            self.sure = dict.fromkeys(self.followers, 0)
            self.guess = dict.fromkeys(self.followers, len(self.log))
            net.cancel_timer(STAND)
            self.lead(net)

    def follow(self, net: netsim.Context, message: Replicate) -> Receipt:
        self.supporters = set()
        self.wait(net)
        if message.after > len(self.log) or self.term_at(message.after) != message.term_before:
            return Receipt(self.term, False, self.committed)
        for place, entry in enumerate(message.entries, message.after):
            # A late copy of an old message must not cut off what came since.
            if place == len(self.log) or self.log[place].term != entry.term:
                self.log[place:] = [entry]
        length = message.after + len(message.entries)
        self.committed = max(self.committed, min(message.committed, length))
        return Receipt(self.term, True, length)

    def count_receipt(self, follower: int, receipt: Receipt) -> None:
        if not self.is_leader:
            return
        if receipt.fits:
            self.sure[follower] = max(self.sure[follower], receipt.length)
        self.guess[follower] = min(max(self.sure[follower], receipt.length), len(self.log))
        held = sorted([len(self.log), *self.sure.values()], reverse=True)[self.majority - 1]
        if held > self.committed and self.term_at(held) == self.term:
            self.committed = held


class Raft(netsim.Protocol):
    """Servers elect a leader, which copies its log of commands to the others."""

    meanings: ClassVar[dict[str, str]] = {"committed": "The most commands that any server has committed."}

    timeout: netsim.Seconds = 0.15
    heartbeat: netsim.Seconds = 0.05
    forgets_vote: bool = False
    """The bug: a server that restarts does not know whom it has voted for."""

    def check(self) -> None:
        topology = self.network.topology
        if topology.nodes < 2 or topology.arcs != topology.nodes * (topology.nodes - 1):
            raise netsim.InputError("Raft needs two servers or more, each linked to all the others")

    def agent(self, node: netsim.Node) -> Server:
        return Server(node, self)

    def invariant(self, state: Any) -> None:
        if state.node is None:
            return
        server, seen = state.agents[state.node], state.seen
        if server.is_leader:
            first = seen.setdefault(("leader", server.term), state.node)
            assert first == state.node, f"{first} and {state.node} both lead term {server.term}"
        agreed = seen.setdefault("committed", [])
        agreed += server.log[len(agreed) : server.committed]
        assert server.log[: server.committed] == agreed[: server.committed], "a committed entry has changed"

    def metrics(self, state: netsim.State) -> dict[str, float]:
        return {"committed": max(server.committed for server in state.agents)}
