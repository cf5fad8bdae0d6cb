"""Names and badges on a picture of a network, each where it hides least."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from netsim.network.topology import Floats, Ints
from netsim.study.figures.marks import short

FONT_SIZE = 8.5
_BADGE_RADIUS = 7.5
_MAX_LINKS = 1_000
# Upwards first, since ties go to the earliest.
_DIRECTIONS = np.array([(0, 1), (1, 0), (-1, 0), (0, -1), (0.8, 0.8), (-0.8, 0.8), (0.8, -0.8), (-0.8, -0.8)])
_HIDES_TOO_MUCH = 1_000
# The gaps between a name and its node.
_NEAR, _FAR = (1, 5), (12, 20, 30, 45)
_LINE = {"arrowstyle": "-", "shrinkA": 0}


def _along(ends: Floats) -> Floats:
    """Places at most three points apart on each of some lines."""
    rows = [np.linspace(start, end, 2 + int(np.linalg.norm(end - start) / 3)) for start, end in ends]
    return np.vstack([np.empty((0, 2)), *rows])


class Labels:
    """Lengths are in points. No label covers a node, another label or one of the `prominent` links."""

    def __init__(self, ax: Any, places: Floats, radius: float, links: Ints, prominent: Sequence[Any]) -> None:
        if engine := ax.figure.get_layout_engine():
            engine.execute(ax.figure)
        ax.get_xlim()
        ax.apply_aspect()
        scale = 72 / ax.figure.dpi
        self._ax, self._places, self._radius = ax, places, radius
        self._points, self._frame = ax.transData.transform(places) * scale, ax.bbox.get_points() * scale
        self._links = _along(self._points[links[:_MAX_LINKS]])
        self._kept_clear = _along(self._points[np.array(prominent[:_MAX_LINKS], dtype=int).reshape(-1, 2)])
        self._boxes = np.column_stack([self._points, np.full((len(places), 2), 0.8 * radius)])
        """The centre, half-width and half-height of what has been drawn."""

    def _costs(self, centres: Floats, half: Floats) -> Floats:
        def covered(points: Floats, reach: Any) -> Floats:
            return (np.abs(centres[:, None] - points) < half + reach).all(axis=2).sum(axis=1)

        is_outside = ((centres - half < self._frame[0]) | (centres + half > self._frame[1])).any(axis=1)
        hidden = covered(self._boxes[:, :2], self._boxes[:, 2:]) + covered(self._kept_clear, 1.5) + is_outside
        return _HIDES_TOO_MUCH * hidden + np.minimum(covered(self._links, 0), _HIDES_TOO_MUCH / 2)

    def _write(self, text: str, place: Floats, offset: Floats, **style: Any) -> None:
        style |= {"ha": "center", "va": "center_baseline", "parse_math": False, "usetex": False, "zorder": 5}
        label = self._ax.annotate(text, place, offset, textcoords="offset points", size=FONT_SIZE, **style)
        label.set_in_layout(False)

    def add_name(self, name: str, node: int, is_needed: bool = False) -> None:
        """It is left out if there is no room by its node. One that is needed then goes further, on a line."""
        name = short(name, 24)
        half = FONT_SIZE * np.array([sum(0.37 if x.isupper() else 0.31 for x in name), 0.48])
        for gap in (*_NEAR, *_FAR * is_needed):
            centres = self._points[node] + _DIRECTIONS * (half + self._radius + gap)
            centres = np.clip(centres, self._frame[0] + half + 1, self._frame[1] - half - 1)
            offsets = centres - self._points[node]
            # A name that is as near to another node would be taken for that one's.
            gaps = np.maximum(np.abs(centres[:, None] - self._points) - half, 0)
            is_near = np.linalg.norm(gaps, axis=2) < self._radius + gap + 3
            costs = self._costs(centres, half) + 8 * (is_near.sum(axis=1) > 1)
            if costs[best := costs.argmin()] < _HIDES_TOO_MUCH:
                self._boxes = np.vstack([self._boxes, [*centres[best], *half]])
                backing = {"boxstyle": "square,pad=0", "facecolor": "white", "linewidth": 0, "alpha": 0.7}
                line = _LINE | {"linewidth": 0.5, "shrinkB": self._radius} if gap in _FAR else None
                return self._write(name, self._places[node], offsets[best], bbox=backing, arrowprops=line)

    def add_badge(self, text: str, nodes: Sequence[int]) -> None:
        """It points at a node, or at the middle of the link between two."""
        target, half = self._points[list(nodes)].mean(axis=0), np.full(2, _BADGE_RADIUS)
        turns = np.outer([17, 23, 31, 42, 56], np.exp(2j * np.pi * np.arange(16) / 16)).ravel()
        offsets = np.column_stack([turns.real, turns.imag])
        costs = self._costs(target + offsets, half) + np.abs(turns) / 2
        # Its line should not run through a node, nor along the link that it points at.
        stems = target + offsets[:, None] * np.array([0.4, 0.6, 0.8])[:, None]
        for stem in stems.swapaxes(0, 1):
            costs += 20 * (self._costs(stem, np.ones(2)) >= _HIDES_TOO_MUCH)
        best = costs.argmin()
        self._boxes = np.vstack([self._boxes, [*(target + offsets[best]), *half]])
        self._kept_clear = np.vstack([self._kept_clear, stems[best]])
        line = _LINE | {"linewidth": 0.8, "shrinkB": self._radius * (len(nodes) == 1)}
        circle = {"boxstyle": "circle,pad=0.25", "facecolor": "white", "linewidth": 0.9}
        place = self._places[list(nodes)].mean(axis=0)
        self._write(text, place, offsets[best], bbox=circle, arrowprops=line, weight="bold")
