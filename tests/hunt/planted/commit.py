"""Two-phase commit. The bug: a participant that has voted yes gets tired of waiting, and aborts."""

import netsim

PATIENCE = 0.2


class Coordinator(netsim.Agent):
    def __init__(self, node):
        self.missing = set(node.neighbors)

    def on_start(self, net):
        net.set_timer(0.1)

    def on_timer(self, net, tag):
        if tag:
            net.storage.setdefault("decision", "abort")
        net.broadcast(net.storage.get("decision", "prepare"))
        net.set_timer(PATIENCE / 2, 1)

    def on_message(self, net, sender, vote):
        self.missing.discard(sender)
        if vote == "no" or not self.missing:
            net.broadcast(net.storage.setdefault("decision", "abort" if vote == "no" else "commit"))


class Participant(netsim.Agent):
    def __init__(self, node, waits):
        self.waits = waits

    def on_message(self, net, sender, word):
        if word != "prepare":
            net.storage.setdefault("decision", word)
            return
        net.send(sender, "no" if net.storage.get("decision") == "abort" else "yes")
        if not self.waits:
            net.set_timer(PATIENCE)

    def on_timer(self, net, tag):
        net.storage.setdefault("decision", "abort")


class Planted(netsim.Protocol):
    mended: bool = False

    def agent(self, node):
        return Participant(node, self.mended) if node.id else Coordinator(node)

    def invariant(self, state):
        decisions = {state.storage[node].get("decision") for node in range(len(state.agents))}
        assert not decisions >= {"commit", "abort"}, "one committed and another aborted"
