from functools import cached_property
from typing import Annotated, Any, Literal

import networkx as nx
import pytest

import netsim


class Anything(netsim.Settings):
    size: int = 0


class Options(netsim.Protocol):
    momentum: Literal[True, False, "auto"] = "auto"
    flag: Annotated[bool, "a note"] | None = None
    free: Any = None
    count: int | Literal["bool", "Any"] = 1
    part: int | Anything = 0
    parts: list[Anything] | int = 0

    @cached_property
    def doubled(self):
        return 2 * self.count


def test_true_is_taken_by_the_types_that_allow_it_whatever_they_are_called():
    options = Options(momentum=True, flag=True, free=True)
    assert options.momentum is options.flag is options.free is True
    for key in ("count", "part"):
        with pytest.raises(netsim.InputError, match=f"^{key}: this cannot be true"):
            Options(**{key: True})


def test_an_error_names_keys_and_no_types():
    with pytest.raises(netsim.InputError, match=r"^parts\[1\]\.size: should be a valid integer"):
        Options(parts=[{}, {"size": "x"}])


def test_a_copy_uses_and_checks_its_new_settings():
    bound = Options(count=2, flag=True).bind(netsim.Network(nx.path_graph(2)), 0.5)
    assert bound.doubled == 4
    twin = bound.model_copy(update={"count": 5})
    assert (twin.doubled, twin.flag, twin.slot, bound.doubled) == (10, True, 0.5, 4)
    with pytest.raises(netsim.InputError, match="Did you mean 'count'"):
        bound.model_copy(update={"cuont": 5})
