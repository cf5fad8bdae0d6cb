"""Drawn programs give the same bits on every engine, or are refused.

For a long run: NETSIM_PROGRAMS=100-500 pytest tests/compiler/test_drawn_programs.py
"""

import math
import os
import random
import warnings

import networkx as nx
import numpy as np
import pytest
from drawing import agent_program, expression_program, without_refused_lines
from support import assert_identical

import netsim

SEEDS = range(*map(int, os.environ.get("NETSIM_PROGRAMS", "0-1").split("-")))
CASES, INPUTS = 40, 12
# Compiled code may raise these where Python goes on with a long integer, a complex number or a warning.
STRICTER = OverflowError, ZeroDivisionError, ValueError
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.1, 2.5, -3.5, 7.0, 1e-320, 1e200, 2.0**53, math.inf, -math.inf, math.nan]
INTS = [0, 1, -1, 2, -2, 3, 7, -9, 63, 64, 10**9 + 7, 2**53 + 1, 2**62, -(2**63)]


def plain(value, names):
    """A value in a form that compares by type and bits. `names` numbers arrays and lists, to show aliases."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.ndarray):
        shares = [np.shares_memory(value, other) for other in names if isinstance(other, np.ndarray)]
        names.append(value)
        return value.dtype.str, value.shape, repr((value + value.dtype.type(0)).tolist()), shares
    if isinstance(value, list | dict):
        if known := [number for number, other in enumerate(names) if other is value]:
            return known
        names.append(value)
    if isinstance(value, list | tuple):
        return type(value).__name__, [plain(part, names) for part in value]
    if isinstance(value, dict):
        return "dict", [plain(item, names) for item in value.items()]
    if hasattr(value, "__dict__"):
        return {name: plain(part, names) for name, part in sorted(vars(value).items())}
    # NumPy's own sign of zero differs from one processor to the next.
    return repr(value + 0.0 if isinstance(value, float) else value)


def with_inputs(names, case, seed):
    rng = random.Random(seed)

    def number(awkward, usual):
        return rng.choice(awkward) if rng.random() < seed % 3 / 4 else usual

    def real():
        return number(FLOATS, round(rng.uniform(-4, 4), rng.choice([0, 1, 17])))

    def build(node):
        agent = names["Drawn"](node)
        agent.case, agent.x, agent.y, agent.flag = case, real(), np.float64(real()), rng.random() < 0.5
        agent.i, agent.j = number(INTS, rng.randint(-5, 9)), rng.randint(-3, 3)
        # The second node makes sure of the same types whatever is drawn, and carries out no case.
        agent.mixed, agent.maybe = rng.choice([number(INTS, 3), real()]), real() if seed % 4 else None
        agent.v, agent.w = (np.array([real() for _ in range(3)]) for _ in range(2))
        agent.picks = np.array([rng.randint(-3, 2) for _ in range(3)])
        agent.grid, agent.items = np.array([[real() for _ in range(3)] for _ in range(3)]), [real(), 2]
        agent.table, agent.note = {2: real(), -1: 3, 0: real()}, names["Note"](real(), agent.w)
        agent.long = np.array([real() for _ in range(rng.randint(1, 40))])
        vars(agent).update({f"out{each}": None for each in range(CASES)})
        if node.id:
            agent.case, agent.mixed, agent.maybe = -1, *[(1, None), (0.5, 0.5)][node.id - 1]
        return agent

    return build


def outcome(build, engine):
    try:
        with warnings.catch_warnings(action="ignore"):
            return plain(netsim.Simulation(netsim.Topology(3, []), build, engine=engine).run(1).agents[0], [])
    except netsim.CompileError:
        raise
    except Exception as error:
        return error


@pytest.mark.parametrize("seed", SEEDS)
def test_expressions_give_pythons_bits_and_types(seed, record_property):
    names, lines, dropped = without_refused_lines(
        expression_program(seed, CASES), lambda names: outcome(with_inputs(names, -1, 0), "compiled")
    )
    equal, wrong = 0, []
    for case in range(CASES):
        line = lines[lines.index(f"        if self.case == {case}:") + 1].strip()
        for inputs in range(case * INPUTS, (case + 1) * INPUTS) if line != "pass" else ():
            expected, found = (
                outcome(with_inputs(names, case, inputs), each) for each in ("simpy", "compiled")
            )
            equal += found == expected
            has_raised = isinstance(found, STRICTER if isinstance(expected, dict) else Exception)
            has_raised |= isinstance(found, TypeError) and "None is used" in str(found) and "maybe" in line
            if found != expected and not has_raised:
                is_known = isinstance(found, dict) and isinstance(expected, dict)
                differences = is_known and {k: (v, found[k]) for k, v in expected.items() if v != found[k]}
                wrong.append(f"{line} with inputs {inputs}: {differences or (expected, found)!s:.400}")
    record_property("compared", (CASES - dropped, dropped, equal))
    assert not wrong, "\n".join(wrong)
    assert equal > CASES * INPUTS / 4


def story(names, seed, engines):
    """A run in parts, each on the next of `engines`, with crashes, verbs and edits."""
    rng, nodes = random.Random(seed), 5
    crashes = netsim.Crashes(rng.choice([0, 0.15]), mean_down=0.2)
    delay = netsim.Uniform(0.0, rng.choice([0.0, 0.05, 0.3]))
    network = netsim.Network(nx.wheel_graph(nodes), loss=netsim.IID(0.1), delay=delay, crashes=crashes)
    faults = [netsim.Crash([1], rng.choice(["lose", "keep"]), at=rng.choice([0.3, 0.45]), until=0.8)]
    shared = names["Shared"](nodes)
    sim = netsim.Simulation(network, names["Run"](shared=shared), seed=seed, faults=faults)
    for engine in engines:
        result = sim.run(duration=rng.choice([0.25, 0.3, 0.7]), engine=engine)
        assert result.engine == engine
        state = plain(
            [*result.agents, shared.board, shared.common, shared.log, shared.table, result.world], []
        )
        yield result, state
        if rng.random() < 0.3:
            sim.crash(2)
            sim.agents[2].y = 0.125
            sim.restart(2)


@pytest.mark.parametrize("seed", SEEDS)
def test_agents_run_alike_on_any_engines_in_turn(seed, record_property):
    names, lines, dropped = without_refused_lines(
        agent_program(seed), lambda names: list(story(names, 0, ["compiled"]))
    )
    record_property("dropped", dropped)
    for network in range(6):
        turns = (
            random.Random(network).choices(["simpy", "hybrid", "compiled", "compiled"], k=4)
            if network
            else ["compiled"] * 4
        )
        both = zip(story(names, network, ["simpy"] * 4), story(names, network, turns), strict=True)
        for (expected, expected_state), (found, state) in both:
            assert_identical(expected, found)
            assert state == expected_state, "\n".join(lines)
