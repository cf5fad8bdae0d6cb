from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netsim

NODE = netsim.Node(0, (1, 2), 3)
MESSAGES = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1), st.integers(0, 70)), max_size=60)


@given(MESSAGES)
@settings(derandomize=True, max_examples=150, deadline=None)
def test_the_three_questions_agree_with_a_full_record(messages):
    mixers, heard = [netsim.Mixer(NODE, topics=2) for _ in range(3)], {}
    for sender, topic, sent in messages:
        net, before = (
            SimpleNamespace(sender_index=sender, sent_slot=sent, slot=70),
            heard.get((sender, topic), []),
        )
        newest = max(before, default=-1)
        assert mixers[0].is_news(net, topic) == (sent > newest)
        assert mixers[1].is_current(net, topic) == (sent == 70 and 70 not in before)
        assert mixers[2].is_first_copy(net, topic) == (sent not in before or newest - sent >= 60)
        heard[sender, topic] = [*before, sent]


@pytest.mark.parametrize("question", ["is_news", "is_first_copy"])
def test_what_was_sent_before_a_fresh_start_does_not_count(question):
    mixer = netsim.Mixer(NODE)
    mixer.ignore_before(50)
    answers = [
        getattr(mixer, question)(SimpleNamespace(sender_index=1, sent_slot=sent)) for sent in (49, 3, 50, 48)
    ]
    assert answers == [False, False, True, False]


class Mixing(netsim.Agent):
    def __init__(self, node):
        self.mixer, self.row = netsim.Mixer(node), np.zeros(node.count)
        self.row[node.id] = self.mixer.own_weight

    def on_slot_start(self, net):
        net.broadcast(0.0)

    def on_message(self, net, sender, payload):
        if self.mixer.is_current(net):
            self.row[sender] += self.mixer.weight(net)

    def estimate(self):
        return self.row


@pytest.mark.parametrize(
    ("graph", "twelfths"),
    [
        (nx.path_graph(3), [[8, 4, 0], [4, 4, 4], [0, 4, 8]]),
        (nx.DiGraph([(0, 1), (1, 2), (2, 0), (0, 2)]), [[6, 0, 6], [6, 6, 0], [4, 4, 4]]),
    ],
)
def test_the_default_weights(graph, twelfths):
    result = netsim.Simulation(netsim.Network(graph, duplicate=netsim.IID(1)), Mixing).run(1)
    np.testing.assert_allclose(result.estimates * 12, twelfths)


def test_a_row_for_all_nodes_is_not_taken_for_the_neighbours():
    with pytest.raises(netsim.InputError, match="each of its 2 neighbours"):
        netsim.Mixer(NODE, [0.5, 0.25, 0.25])
