"""Code that returns a crashed agent to its initial state, with no call to Python.

It uses two more agents that were built the same way and never run. The *pristine* one supplies the values.
The *twin* lends its arrays, which are first filled from the pristine ones, so that views and second names
among the agent's arrays are as `__init__` made them. What the three share is left alone.
"""

from __future__ import annotations

from typing import Any

from numba.core import cgutils, types

from netsim.compiler import kinds, primitives
from netsim.compiler.codegen.calls import Native, replaces
from netsim.compiler.codegen.memory import Memory, Sequence
from netsim.compiler.codegen.types import type_of
from netsim.core.errors import SimulationError


@replaces(primitives.renew)
def _renew_agent(agent: Any, twin: Any, pristine: Any) -> Native:
    return Native(types.none, lambda memory, *records: _renew_object(memory, agent.kind, records))


def _renew_object(memory: Memory, kind: kinds.Object, records: Any) -> None:
    with memory.builder.if_then(memory.builder.icmp_unsigned("!=", records[0], records[2])):
        for name in kind.fields:
            field_kind, _, region = memory.field(kind, records[0], name)
            _renew(memory, field_kind, [memory.field(kind, record, name)[1] for record in records], region)


def _renew(memory: Memory, kind: kinds.Kind, places: Any, region: str | None) -> None:
    """`places` are those of the value in the agent, the twin and the pristine one."""
    if isinstance(kind, kinds.Tuple):
        for parts in zip(*(memory.parts(kind, place) for place in places), strict=True):
            _renew(memory, parts[0][0], [place for _, place in parts], region)
        return
    values = [memory.load(kind, place, region) for place in places]
    if isinstance(kind, kinds.Scalar):
        memory.store(kind, places[0], region, values[2], type_of(kind))
    elif isinstance(kind, kinds.Object):
        _renew_object(memory, kind, values)
    elif isinstance(kind, kinds.Array):
        make, builder = memory.context.make_array(type_of(kind)), memory.builder
        twin, pristine = (make(memory.context, builder, value) for value in values[1:])
        if kind.writable:
            with builder.if_then(builder.icmp_unsigned("!=", twin.data, pristine.data)):
                cgutils.raw_memcpy(builder, twin.data, pristine.data, twin.nitems, twin.itemsize)
        memory.replace(kind, places[0], region, values[1], type_of(kind))
    elif isinstance(kind, kinds.Sequence):
        lists = [Sequence(memory, kind, value) for value in values]
        if kind.grows:
            lists[0].resize(lists[2].size())
        differs = memory.builder.icmp_signed("!=", lists[0].size(), lists[2].size())
        memory.fail_if(
            differs, SimulationError, "a crashed agent has a table of another length than at first"
        )
        with cgutils.for_range(memory.builder, lists[0].size()) as loop:
            _renew(memory, kind.item, [each.place(loop.index) for each in lists], lists[0].region)
