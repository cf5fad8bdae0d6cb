"""Python's `min` and `max`."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

from numba.core import cgutils, types

from netsim.compiler.codegen.calls import Operation, choose, replaces
from netsim.compiler.codegen.effects import NO_EFFECTS
from netsim.compiler.codegen.memory import Memory
from netsim.compiler.codegen.types import general, leaves
from netsim.core.hints import guarded


@guarded
def _lesser(best: Any, other: Any) -> Any:
    return other if other < best else best


@guarded
def _greater(best: Any, other: Any) -> Any:
    return other if other > best else best


def _extreme(function: Any, of_two: Any, beats: str) -> None:
    """Python's min and max keep the earlier value unless a later one beats it, which matters for NaN."""

    @guarded
    def of_items(items: Any) -> Any:
        for item in items:
            best = item
            break
        else:
            raise ValueError("min or max of an empty sequence")
        for item in items:
            best = of_two(best, item)
        return best

    def select(given: Any, memory: Memory, best: Any, other: Any) -> Any:
        compare = memory.builder.fcmp_ordered if given == types.float64 else memory.builder.icmp_signed
        return memory.builder.select(compare(beats, other, best), other, best)

    def of_several(*given: Any) -> Operation:
        first = choose(function, given[:2])
        rest = choose(function, (first.returns, *given[2:]))

        def generate(memory: Memory, *values: Any) -> Any:
            return rest.generate(memory, first.generate(memory, *values[:2]), *values[2:])

        return Operation(rest.returns, generate, NO_EFFECTS, first.problems + rest.problems)

    @replaces(function)
    def chooser(*given: Any) -> Any:
        if len(given) == 1 and isinstance(given[0], types.IteratorType):
            return f"`{function.__name__}` cannot go through this twice. Give it a list"
        if len(given) == 1 and not isinstance(given[0], types.Tuple | types.NamedTuple):
            return of_items
        if len(given) == 1 and len(given[0]) > 1:
            spread = choose(function, tuple(given[0]))
            return spread._replace(
                generate=lambda memory, value: spread.generate(
                    memory, *cgutils.unpack_tuple(memory.builder, value)
                )
            )
        if len(given) < 2 or any(isinstance(leaf, types.Array) for each in given for leaf in leaves(each)):
            return None
        if len(given) > 2:
            return of_several(*given)
        if (common := general(given[0])) == general(given[1]) and common in (types.int64, types.float64):
            return Operation(common, partial(select, common), NO_EFFECTS)
        return of_two


@cache
def with_default(function: Any) -> Any:
    @guarded
    def extreme(items: Any, default: Any) -> Any:
        return function(items) if len(items) else default

    return extreme


_extreme(min, _lesser, "<")
_extreme(max, _greater, ">")
