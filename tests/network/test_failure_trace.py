import math

import numpy as np

from netsim.network.generators import path
from netsim.network.model import Scope
from netsim.network.recordings import FailureTrace


def started(outages, arcs=range(4)):
    trace = FailureTrace(outages)
    trace.start(Scope(path(nodes=3), np.array(arcs), 1.0, 0))
    return trace


def test_outages_that_never_fired_are_counted_in_one_note_for_each_reason():
    trace = started([(0, 1, 2, 3), (1, 2, 4.25, 4.75), (0, 1, 9.5, 12), (1, 2, 20, math.inf)])
    down = [slot for slot in range(10) if trace.draw(0, slot, 0) or trace.draw(2, slot, 0)]
    late, brief = trace.notes_after(10)
    assert down == [2]
    assert late == "2 of the 4 outages in the failure trace never fired: the run ended at 10 s."
    assert brief.startswith("1 of the 4 outages") and "slots that start within" in brief
    assert trace.notes_after(21) == [brief]
    assert trace.turns() == [2, 3, 10, 12, 20]


def test_a_single_outage_is_not_counted():
    (note,) = started([(0, 1, 20, 30)]).notes_after(10)
    assert note == "The only outage in the failure trace never fired: the run ended at 10 s."


def test_a_trace_speaks_only_of_its_own_links():
    assert not started([(0, 1, 0, 1), (1, 2, 50, 60)], arcs=[0, 1]).notes_after(10)
    assert "no outage" in started([(1, 2, 5, 6)], arcs=[0, 1]).notes_after(10)[0]
