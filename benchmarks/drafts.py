"""Agents from several fields, each as it was first written, with no thought of what compiles."""

import math
from dataclasses import dataclass

import numpy as np

import netsim


@dataclass
class Candidate:
    leader: int
    hops: int


@dataclass
class Resign:
    leader: int


class Election(netsim.Agent):
    """The highest id that is still heard from leads."""

    def __init__(self, node):
        self.id, self.leader, self.hops, self.heard_at = node.id, node.id, 0, 0.0

    def on_start(self, net):
        net.set_timer(0.1 * net.random())

    def on_timer(self, net, tag):
        if self.leader != self.id and net.now - self.heard_at > 1.0:
            net.broadcast(Resign(self.leader))
            self.leader, self.hops = self.id, 0
        net.broadcast(Candidate(self.leader, self.hops + 1))
        net.set_timer(0.1)

    def on_message(self, net, sender, message):
        if isinstance(message, Resign):
            if message.leader == self.leader != self.id:
                self.heard_at -= 0.1
        elif (message.leader, -message.hops) >= (self.leader, -self.hops):
            self.leader, self.hops, self.heard_at = message.leader, message.hops, net.now

    def estimate(self):
        return self.leader


class Kalman(netsim.Agent):
    """A Kalman-consensus filter for a point that goes round a circle. Each sensor sees one projection."""

    def __init__(self, node):
        turn = 0.05
        self.F = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        self.H = np.array([[np.cos(node.id), np.sin(node.id)]])
        self.x, self.P, self.inbox = np.zeros(2), np.eye(2), []

    def on_slot_start(self, net):
        truth = np.array([np.cos(0.05 * net.slot), np.sin(0.05 * net.slot)])
        z = self.H @ truth + net.normal(0, 0.3)
        self.inbox = [(self.H.T @ z / 0.09, self.H.T @ self.H / 0.09, self.x)]
        net.broadcast(self.inbox[0])

    def on_message(self, net, sender, message):
        self.inbox.append(message)

    def on_slot_end(self, net):
        y = sum(u for u, _, _ in self.inbox)
        S = sum(U for _, U, _ in self.inbox)
        M = np.linalg.inv(np.linalg.inv(self.P) + S)
        x = self.x + M @ (y - S @ self.x) + 0.1 * M @ sum(other - self.x for _, _, other in self.inbox)
        self.x, self.P = self.F @ x, self.F @ M @ self.F.T + 0.01 * np.eye(2)

    def estimate(self):
        return self.x


class Epidemic(netsim.Agent):
    """Susceptible, infected, recovered, and susceptible again."""

    def __init__(self, node):
        self.state = "I" if node.id % 10 == 0 else "S"

    def on_slot_start(self, net):
        if self.state == "I":
            net.broadcast("virus")
            if net.random() < 0.2:
                self.state = "R"
        elif self.state == "R" and net.random() < 0.3:
            self.state = "S"

    def on_message(self, net, sender, message):
        if self.state == "S" and net.random() < 0.3:
            self.state = "I"

    def estimate(self):
        return self.state == "I"


class Routing(netsim.Agent):
    """Distance-vector routing."""

    def __init__(self, node):
        self.distances, self.via = {node.id: 0}, {}

    def on_slot_start(self, net):
        net.broadcast(self.distances)

    def on_message(self, net, sender, distances):
        for target, distance in distances.items():
            if distance + 1 < self.distances.get(target, math.inf):
                self.distances[target], self.via[target] = distance + 1, sender

    def estimate(self):
        return sum(self.distances.values())


class Firefly(netsim.Agent):
    """Coupled oscillators (Kuramoto), each of which uses the last phase that it heard from each neighbour."""

    def __init__(self, node):
        self.phase, self.rate, self.phases = node.id * 2.4, 1 + 0.01 * (node.id % 7), {}

    def on_slot_start(self, net):
        net.broadcast(self.phase)

    def on_message(self, net, sender, phase):
        self.phases[sender] = phase

    def on_slot_end(self, net):
        pulls = [math.sin(other - self.phase) for other in self.phases.values()]
        self.phase = (self.phase + 0.1 * (self.rate + (np.mean(pulls) if pulls else 0))) % math.tau

    def estimate(self):
        return math.cos(self.phase)


@dataclass
class Logistic:
    A: np.ndarray
    b: np.ndarray

    def gradient(self, x):
        return 0.01 * x - self.A.T @ (self.b / (1 + np.exp(self.b * (self.A @ x)))) / len(self.b)


@dataclass
class Iterates:
    x: np.ndarray
    y: np.ndarray


class Tracking(netsim.Agent):
    """Gradient tracking."""

    def __init__(self, node, loss):
        self.loss, self.weights, self.inbox = loss, {j: 0.2 for j in node.neighbors}, {}  # noqa: C420
        self.x = np.zeros(loss.A.shape[1])
        self.g = self.y = loss.gradient(self.x)

    def on_slot_start(self, net):
        self.inbox = {}
        net.broadcast(Iterates(self.x, self.y))

    def on_message(self, net, sender, message):
        self.inbox[sender] = message

    def on_slot_end(self, net):
        mix = [(self.weights[j], message) for j, message in self.inbox.items()]
        self.x = self.x + sum(w * (m.x - self.x) for w, m in mix) - 0.5 * self.y
        g = self.loss.gradient(self.x)
        self.y = self.y + sum(w * (m.y - self.y) for w, m in mix) + g - self.g
        self.g = g

    def estimate(self):
        return self.x


DRAFTS = Election, Kalman, Epidemic, Routing, Firefly
