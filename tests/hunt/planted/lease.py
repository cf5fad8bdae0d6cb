"""A lock with a lease guards a store. The bug: the store trusts that a writer's lease has not run out."""

import netsim

LOCK, STORE = 0, 1
LEASE, WORK, REST = 0.5, 0.05, 0.1


class Lock(netsim.Agent):
    def __init__(self, node):
        self.free_at = 0.0

    def on_restart(self, net):
        self.free_at = net.now + LEASE

    def on_message(self, net, sender, message):
        if net.now >= self.free_at:
            self.free_at = net.now + LEASE
            net.storage["token"] = net.storage.get("token", 0) + 1
            net.send(sender, net.storage["token"])


class Store(netsim.Agent):
    def __init__(self, node, fences):
        self.fences, self.written = fences, node.storage.setdefault("written", [])

    def on_message(self, net, sender, token):
        if not self.fences or token >= max(self.written, default=0):
            self.written.append(token)


class Client(netsim.Agent):
    def __init__(self, node):
        self.token = None

    def on_start(self, net):
        net.set_timer(REST * net.random())

    def on_message(self, net, sender, token):
        self.token = token
        net.set_timer(WORK, 1)

    def on_timer(self, net, tag):
        if tag:
            net.send(STORE, self.token)
        else:
            net.send(LOCK, "acquire")
            net.set_timer(REST * (0.5 + net.random()))


class Planted(netsim.Protocol):
    mended: bool = False

    def agent(self, node):
        return (
            Lock(node) if node.id == LOCK else Store(node, self.mended) if node.id == STORE else Client(node)
        )

    def invariant(self, state):
        last = state.storage[STORE]["written"][-2:]
        assert last == sorted(last), "an old holder of the lock wrote over a new one"
