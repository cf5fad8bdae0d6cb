"""Draws programs: expressions over awkward values, and whole agents with state, aliases and messages."""

import random
import re

import netsim

NUMBER = [
    *(f"({{N}} {op} {{N}})" for op in ("+", "-", "*", "+", "-", "*", "/", "//", "%", "**")),
    *(f"({{I}} {op} {{I}})" for op in ("<<", ">>", "&", "|", "^")),
    *("(-{N})", "(+{N})", "abs({N})", "float({N})", "{I}", "{I}", "{B}", "divmod({N}, {N})[1]"),
    *("min({N}, {N})", "max({N}, {N})", "max({N}, {N}, {N})", "min(({N}, {N}))", "max([{N}, {N}])"),
    *("({N} if {B} else {N})", "({N} or {N})", "({B} and {N})", "({N}, {N})[{I} % 2]"),
    *(f"math.{name}({{N}})" for name in ("sqrt", "exp", "log", "log1p", "tanh", "sin", "fabs", "acos")),
    *(f"math.{name}({{N}}, {{N}})" for name in ("pow", "atan2", "copysign", "log")),
    *(f"np.{name}({{N}})" for name in ("sqrt", "abs", "floor", "sign", "square", "float64")),
    *("np.maximum({N}, {N})", "np.divide({N}, {N})", "np.clip({N}, {N}, {N})"),
    *(f"{{V}}.{name}()" for name in ("sum", "mean", "max", "min")),
    *("{V}[{I}]", "{V}[-1]", "{M}[{I} % 2, 0]", "{M}.sum()", "sum({V})", "max({V})", "math.fsum({V})"),
    *("sum([{N} * each for each in {V}])", "sum(self.items)", "min(self.items)", "self.items[{I}]"),
    *("Pair({N}, {N}).left", "halved({N})", "halved({N}, by={N})", "Pair({N}).right"),
    *(f"np.{name}({{N}})" for name in ("exp", "log", "tanh", "log1p", "cos", "round", "arcsin")),
    *("np.round({N}, 2)", "np.hypot({N}, {N})", "np.power({N}, {N})", "np.logaddexp({N}, {N})"),
    *("({V} @ {V})", "np.dot({V}, {V})", "{V}.dot({V})", "np.linalg.norm({V})", "np.linalg.norm({M})"),
    *("np.linalg.norm({V}, 1)", "np.median({V})", "{V}.std()", "np.prod({V})", "np.trace({M})"),
    *("np.exp(self.long * {N}).sum()", "(np.tanh(self.long)[::-1] @ np.log(abs(self.long[::-1])))"),
    *("np.mean({L})", "np.max({L})", "sum({L}, {N})", "max({L}, default={N})", "{L}[{I}]", "{L}.pop({I})"),
    *(
        "sum(each * {N} for each in {V} if {B})",
        "min(each + {N} for each in {L})",
        "math.fsum(x for x in {L})",
    ),
    *("{D}[{I}]", "{D}.get({N}, {N})", "{D}.pop({I}, {N})", "{D}.setdefault({I}, {N})", "max({D}.values())"),
    *("sum(key * value for key, value in {D}.items())", "Note({N}, {V}).summed()", "self.note.size"),
    *("((seen := {N}) and seen + 1)", "super().doubled({N})", "self.doubled({N})"),
]
WHOLE = [
    *(f"({{I}} {op} {{I}})" for op in ("+", "-", "*", "//", "%")),
    *(f"{name}({{N}})" for name in ("int", "round", "math.floor", "math.ceil", "np.int64")),
    *("(~{I})", "len({V})", "{V}.argmax()", "np.argmin({V})", "np.count_nonzero({V})", "({B} + {I})"),
    *("len(range({I} % 9, {I} % 9, {I} % 5 - 2))", "np.searchsorted(np.sort({V}), {N})", "{M}.size"),
    *("len({L})", "len({D})", "{L}.count({N})", "{L}.index({N})", "min({D})", "np.argsort({V})[0]"),
]
TRUTH = [
    *(f"({{N}} {op} {{N}})" for op in ("<", "<=", "==", "!=", ">", ">=")),
    *("(not {N})", "({B} & {B})", "({B} ^ {B})", "({B} or {B})", "bool({N})", "math.isnan({N})"),
    *("(({N}, {N}) < ({N}, {N}))", "({N} in self.items)", "({N} in {V})", "({I} in (0, 1, 7))"),
    *("({V} > {N}).any()", "np.all({V})", "np.array_equal({V}, {V})", "(self.maybe is None)"),
    *("({N} in {D})", "({L} == {L})", "any(each > {N} for each in {L})", "all({L})", "bool({D})"),
    *("isinstance({N}, float)", "isinstance(self.note, (Pair, Note))", "np.allclose({V}, {V})"),
]
VECTOR = [
    *(f"({{V}} {op} {{{other}}})" for op in ("+", "-", "*", "/", "//", "%", ">") for other in "VN"),
    *("({N} - {V})", "({N} / {V})", "(-{V})", "({V} ** 2)", "abs({V})", "{V}.copy()", "{V}.cumsum()"),
    *(f"np.{name}({{V}})" for name in ("sqrt", "floor", "sign", "isnan", "sort", "zeros_like", "array")),
    *("np.minimum({V}, {N})", "np.where({V} > {N}, {V}, {N})", "np.clip({V}, {N}, {N})"),
    *("{V}[::-1]", "{V}[{I}:]", "{V}[:{I}]", "{V}[{I}:{I}:{I}]", "{V}[{V} > {N}]", "{V}[self.picks]"),
    *("{M}[{I}]", "{M}[:, {I}]", "{M}.ravel()[:3]", "{M}.flatten()[1:4]", "np.concatenate(({V}, {V}))"),
    *("np.array([{N}, {N}, {N}])", "np.full(3, {N})", "np.arange({I} % 5)", "np.zeros(3, dtype=int)"),
    *("{V}.astype(int)", "{V}.astype(np.float64)", "np.array([each * {N} for each in {V}])"),
    *(f"np.{name}({{V}})" for name in ("exp", "log", "tanh", "round", "argsort", "sin", "cumprod")),
    *(
        "({M} @ {V})",
        "({V} @ {M})",
        "np.dot({M}, {V})",
        "({V} ** {N})",
        "np.maximum({V}, {V})",
        "{V}.round(1)",
    ),
    *(
        "{M}.sum(axis=0)",
        "{M}.mean(1)",
        "np.max({M}, axis=-1)",
        "np.linalg.norm({M}, axis=1)",
        "np.array({L})",
    ),
    *("({N} * ({V} - {V}) + {V} / {N})", "sum({N} * row for row in {M})", "{V}[np.argsort({V})[:2]]"),
    *(
        "{M}[self.picks, {I}]",
        "{M}[{M} > {N}]",
        "{V}[[0, {I}]]",
        "np.linalg.solve({M}, {V})",
        "self.note.row",
    ),
]
MATRIX = ["({M} + {M})", "({M} * {V})", "({M} - {N})", "{M}.T", "{M}.T.copy()", "{M}[::-1]", "{M}[:, ::-1]"]
MATRIX += ["np.outer({V}, {V})", "np.eye(3)", "np.diag({V})", "{M}.reshape(3, -1)", "{M}[self.picks]"]
MATRIX += ["({M} @ {M})", "np.stack([{V}, {V} * 1, {V} + 0])", "np.stack(({V}, {V}), axis=1)", "np.exp({M})"]
MATRIX += ["np.sort({M}, axis=0)", "({M} / {M}.sum(axis=1, keepdims=True))", "({M} * {N} + {V} - {M})"]
LIST = ["[{N}, {N}]", "[each * {N} for each in {L} if {B}]", "({L} + {L})", "({L} * ({I} % 3))", "{L}[{I}:]"]
LIST += [
    "{L}[::-1]",
    "sorted({L})",
    "sorted({V}, reverse=True)",
    "list({D}.values())",
    "[*{L}, {N}]",
    "list({D})",
]
DICT = ["{ {N}: {N}, {I}: {N} }", "{ key % 11: key * {N} for key in range({I} % 30) }", "dict({D})"]
GRAMMAR = {"N": NUMBER, "I": WHOLE, "B": TRUTH, "V": VECTOR, "M": MATRIX, "L": LIST, "D": DICT}
LEAVES = {
    "N": ["self.x", "self.y", "self.x", "self.mixed", "self.i", "0", "2", "0.5", "-1.5", "self.maybe"],
    "I": ["self.i", "self.j", "self.j", "1", "-1", "2"],
    "B": ["self.flag", "(self.v[0] > 0)", "True"],
    "V": ["self.v", "self.w", "self.v", "self.picks", "TABLE"],
    "M": ["self.grid"],
    "L": ["self.items"],
    "D": ["self.table"],
}
# What is done to the attribute `out`, or to arrays, with the values of expressions.
EFFECTS = [
    *["self.out = {N}"] * 6,
    *("self.out = {I}", "self.out = {B}", "self.out = {V}.copy()", "self.out = {V}.copy()"),
    *("self.out = {M}.copy()", "self.out = ({N}, {V} * 1)", "self.v[{I}] = {N}", "self.picks[{I}] = {N}"),
    *("self.v[{I}:] = {V}", "self.v[::-1] = {V}", "self.v += {V}", "self.v *= {N}", "self.picks -= {V}"),
    *("self.v[{V} > {N}] = {N}", "self.v[self.picks] += {V}", "self.grid[{I}] = {V}", "self.grid -= {M}"),
    *("self.grid[:, {I}] = {N}", "self.grid[{I}, :] = {V}", "self.v.fill({N})", "self.v.sort()"),
    *("self.items[{I}] = {N}", "self.items.append({N})", "self.out = self.items.pop()"),
    *("self.items = {L}", "self.items = {L}", "self.items += {L}", "self.items.insert({I}, {N})"),
    *("del self.items[{I}:]", "self.items.remove({N})", "self.items.sort()", "self.items.reverse()"),
    *("self.table = {D}", "self.table[{N}] = {N}", "del self.table[{I}]", "self.table.update({D})"),
    *(
        "self.out = Note({N}, {V} * 1)",
        "self.v //= {N}",
        "self.v **= {N}",
        "self.grid[self.picks, {I}] = {N}",
    ),
    *("self.out = {V} * 1", "self.out = {V} * 1", "self.out = {M} * 1"),
]
HEADER = """
import math
from dataclasses import dataclass
from typing import NamedTuple
import numpy as np
import netsim

TABLE = np.array([0.25, -3.0, 8.0])

class Pair(NamedTuple):
    left: float
    right: float = 0.5

@dataclass
class Note:
    size: float
    row: np.ndarray
    def summed(self):
        return self.size + self.row.sum()

class Base(netsim.Agent):
    def doubled(self, value):
        return 2 * value
    def on_slot_end(self, net):
        self.y = self.y * 0.5

def halved(value, by=2):
    return value / by
"""


def expanded(rng, template, depth, grammar=GRAMMAR, leaves=LEAVES):
    def part(found):
        is_leaf = depth <= 0 or rng.random() < 0.35
        return expanded(
            rng, rng.choice((leaves if is_leaf else grammar)[found[1]]), depth - 1, grammar, leaves
        )

    return re.sub(r"\{([A-Z])\}", part, template)


def expression_program(seed, cases):
    """An agent that carries out the one line whose number is its `case`."""
    rng = random.Random(seed)
    lines = [HEADER, "class Drawn(Base):", "    on_slot_end = netsim.Agent.on_slot_end"]
    lines += [
        "    def doubled(self, value): return super().doubled(value) + 1",
        "    def on_slot_start(self, net):",
    ]
    for case in range(cases):
        line = expanded(rng, rng.choice(EFFECTS), rng.choice([1, 1, 2, 2, 3])).replace(
            "self.out", f"self.out{case}"
        )
        lines += [f"        if self.case == {case}:", f"            {line}"]
    return "\n".join(lines)


# These seldom raise, so that whole runs can be compared.
TAME = {
    "N": [
        *("({N} + {N})", "({N} - {N})", "({N} * 0.5)", "({N} / (1 + abs({N})))", "min({N}, {N})", "{I}"),
        *("max({N}, 0)", "({N} if {B} else {N})", "{V}[{I} % 3]", "{V}.sum()", "sum(self.items)"),
        *(
            "net.random()",
            "net.normal(0, 1)",
            "net.now",
            "net.observe()",
            "self.part.read()",
            "self.pair.left",
        ),
        *("self.common.total", "self.board[{I} % len(self.board), 0]", "math.tanh({N})", "self.gain"),
        *(
            "self.heard.get({I} % 12, 0)",
            "sum(key * 2 for key in self.heard)",
            "np.tanh({V} @ {V})",
            "len(self.past)",
        ),
    ],
    "I": ["({I} + {I})", "({I} * 3 % 11)", "len(self.items)", "net.integer(5)", "net.slot", "{V}.argmax()"],
    "B": ["({N} < {N})", "({I} % 2 == 0)", "(self.maybe is None)", "bool(self.items)"],
    "V": [
        "({V} + {V})",
        "({V} * 0.5)",
        "({V} - {N})",
        "{V}[::-1].copy()",
        "self.board[{I} % len(self.board)]",
    ],
}
TAME_LEAVES = {
    "N": ["self.x", "self.y", "self.i", "0", "1", "0.25"],
    "I": ["self.i", "net.id", "1", "2"],
    "B": ["self.flag"],
    "V": ["self.v", "self.w", "self.row", "self.part.values"],
}
PRIVATE = [
    *("self.x = {N} % 100", "self.y = {N} % 100", "self.x += {N} % 7", "self.i = {I} % 50", "self.x = 0"),
    *("self.flag = {B}", "self.maybe = {N} if {B} else None", "self.pair = Pair({N} % 9, self.pair.left)"),
    *("self.v = {V} % 10", "self.v += {V} % 3", "self.w[{I} % 3] = {N} % 9", "self.w = self.v"),
    *("self.v, self.w = self.w, self.v", "self.w[:] = {V} % 5", "self.part.add({N} % 5)", "self.gain = 0.5"),
    *(
        "self.items.append({N} % 9)",
        "if len(self.items) > 4: self.items.clear()",
        "self.part.values = self.v",
    ),
    *("if self.items: self.y = self.items.pop()", "for each in self.items: self.y = (self.y + each) % 9"),
    *("self.kept.append({V} % 3)", "if self.kept: self.w = self.kept.pop()", "self.row[{I} % 3] = {N} % 9"),
    *("self.heard[{I} % 12] = {N} % 9", "self.heard[net.integer(40)] = 1", "self.heard.pop({I} % 12, 0)"),
    *(
        "self.heard = {}",
        "self.past, self.heard = self.heard, {}",
        "self.past = self.heard",
        "self.items = []",
    ),
    *(
        "self.items = [each / 2 for each in self.items[:3]]",
        "self.kept = [{V} % 3, self.v]",
        "super().on_slot_end(net)",
    ),
    *(
        "self.note = Note({N} % 9, self.v)",
        "self.w = self.note.row",
        "self.v = 0.5 * (self.v - self.w) + {V} % 2",
    ),
]
PUBLIC = [
    *("self.common.add({N} % 5)", "self.board[{I} % len(self.board), 0] = {N} % 9", "net.act({N} % 3)"),
    *(
        "self.w = self.board[{I} % len(self.board)]",
        "self.common.values = self.w",
        "self.v = self.common.values",
    ),
    *("if net.random() < 0.2: net.set_timer(net.integer(3) * 0.05, {I} % 2)", "net.cancel_timer({I} % 2)"),
]
PAYLOADS = {
    "{N} % 50": ["self.x = (self.x + message) % 100", "self.items.append(message)", "self.maybe = message"],
    "{V} % 50": ["self.w = message", "self.v += message", "message[0] += 1; self.x = message[0]"],
    "Pair({I}, {V} % 9)": ["self.i = (self.i + message.left) % 50", "self.kept.append(message.right)"],
    "Note({N} % 9, self.v)": [
        "self.note = message",
        "self.x = message.summed() % 9",
        "message.row[1] += 1",
    ],
    "Note(0, self.v) if {B} else ({I}, 0.5) if {B} else 1.5": [
        "self.x = message.size if isinstance(message, Note) else "
        "message if isinstance(message, float) else message[0]",
        "self.maybe = None if isinstance(message, (Note, tuple)) else message",
    ],
}
STARTS = {
    "x": ["0", "0.5", "float(node.id)", "0 if node.id % 2 else 1.5", "np.float64(2)"],
    "items": ["[]", "[1, 2]", "[0.5] * node.degree", "[1, 0.5]", "shared.log"],
    "row": ["np.zeros(3)", "shared.board[node.id]", "self.v", "shared.board[0]"],
    "w": ["np.ones(3)", "self.v", "self.v[:]", "shared.board[node.id] + 1"],
    "common": ["shared.common", "Part()"],
    "heard": ["{}", "{each: 0.5 for each in node.neighbors}", "shared.table"],
    "board": ["shared.board", "np.ones((2, 3))"],
}
ON_BUILDING = ["pass", "shared.board[node.id] = 0.0", "shared.common.total += 1", "shared.made.append(self)"]
ON_BUILDING += ["self.y = shared.room.level", "self.y = np.random.random()"]
MEASURES = ["0", "self.shared.room.level", "self.shared.common.total", "len(self.shared.log)"]
MEASURES += ["state.agents[0].x", "state.world.level", "sum(each.y for each in self.shared.made)"]
MEASURES += ["len(state.agents[2].heard)", "state.agents[3].heard.update({5: 1.0}) or 0"]
MEASURES += ["state.agents[1].first[0]", "setattr(state.agents[0], 'y', 3.0) or 0"]
AGENT = """
class Part:
    def __init__(self):
        self.total, self.values = 0, np.zeros(3)
    def add(self, value):
        self.total = (self.total + value) % 100
        self.values[0] = value
    def read(self):
        return self.total + self.values[0]

class Room(netsim.World):
    def __init__(self):
        self.level = 0.0
    def advance(self, slot):
        self.level = 0.5 * self.level + 1
    def act(self, agent, action):
        self.level = 0.9 * self.level + action
    def observe(self, agent):
        return self.level

class Shared:
    def __init__(self, nodes):
        self.board, self.common, self.room, self.log, self.made = np.zeros((nodes, 3)), Part(), Room(), [], []
        self.table = dict()

class Run(netsim.Protocol):
    shared: object
    def agent(self, node):
        return (Other if node.id in {others} else Drawn)(node, self.shared)
    def world(self):
        return self.shared.room
    def metrics(self, state):
        return dict(drawn={measure})

class Drawn(Base):
    gain = 1
    def __init__(self, node, shared):
        self.y, self.i, self.flag, self.maybe, self.pair = 1.0, node.id, False, None, Pair(0, 0.0)
        self.v, self.part, self.kept = np.arange(3.0), Part(), []
        self.past, self.note = dict(), Note(1, np.ones(3))
        {starts}
    def estimate(self):
        return self.x, self.y, self.i, self.v[0], self.w[1]
"""


def agent_program(seed):
    rng = random.Random(seed)
    payload, uses = rng.choice(list(PAYLOADS.items()))
    starts = [f"self.{name} = {rng.choice(ways)}" for name, ways in STARTS.items()]
    starts += [rng.choice(ON_BUILDING), rng.choice(["self.first = self.v[:1]", "self.first = np.zeros(1)"])]
    others = rng.choice([(), (), (1, 4)])
    lines = [HEADER, AGENT.format(measure=rng.choice(MEASURES), starts="; ".join(starts), others=others)]
    send, anything = f"net.broadcast({payload})", PRIVATE + PUBLIC
    bodies = {
        "on_start(self, net)": rng.choices([*anything, send], k=2),
        "on_slot_start(self, net)": [*rng.choices(anything, k=2), send],
        "on_message(self, net, sender, message)": [
            *(rng.choice(uses), "self.y = (self.y * 3 + sender) % 97"),
            *rng.choices(rng.choice([PRIVATE, PRIVATE, [*anything, f"if net.random() < 0.2: {send}"]]), k=2),
        ],
        "on_timer(self, net, tag)": rng.choices([*anything, send], k=2),
        "on_slot_end(self, net)": rng.choices(anything, k=3),
    }
    for handler, body in bodies.items():
        lines += [
            f"    def {handler}:",
            *(f"        {expanded(rng, each, 2, TAME, TAME_LEAVES)}" for each in body),
        ]
    lines += ["class Other(Drawn):", "    def on_slot_end(self, net):"]
    lines += [f"        {expanded(rng, each, 2, TAME, TAME_LEAVES)}" for each in rng.choices(anything, k=2)]
    return "\n".join([*lines, "        super().on_slot_end(net)"])


def without_refused_lines(source, attempt):
    """Call `attempt(names)` on the program, less the lines that the compiler refuses. Also counts those."""
    lines, dropped = source.split("\n"), 0
    while True:
        # A dataclass looks its module up.
        names = {"__name__": __name__}
        exec(compile("\n".join(lines), "drawn.py", "exec"), names)
        try:
            attempt(names)
            return names, lines, dropped
        except netsim.CompileError as error:
            numbers = {int(each) - 1 for each in re.findall(r"drawn\.py, line (\d+)", str(error))}
            if not numbers or any(lines[each].rstrip().endswith((":", "pass")) for each in numbers):
                raise
            for number in numbers:
                lines[number] = re.sub(r"\S.*", "pass", lines[number])
            dropped += len(numbers)
