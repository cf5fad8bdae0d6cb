import networkx as nx

import netsim


class Mixer(netsim.Agent):
    def __init__(self, node, step):
        self.x, self.step = float(node.id), step

    def on_slot_start(self, net):
        net.broadcast(self.x)

    def on_message(self, net, sender, x):
        self.x += self.step * (x - self.x)

    def estimate(self):
        return self.x


class Mine(netsim.Protocol):
    step: float = 0.1

    def agent(self, node):
        return Mixer(node, self.step)


cases = [
    {"name": "mine", "protocol": Mine(), "tune": {"protocol.step": [0.1, 0.3]}},
    {"name": "shipped", "protocol.name": "average", "sweep": {"protocol.variant": ["paper", "push-sum"]}},
]
conditions = [{"name": "ideal"}, {"name": "lossy", "network.loss": netsim.IID(0.2)}]
study = {"replications": 2, "metric": "disagreement", "target": 0.1, "cases": cases, "conditions": conditions}
netsim.study.run({"slots": 6, "network": {"topology": nx.cycle_graph(4)}, "study": study}, "results")
