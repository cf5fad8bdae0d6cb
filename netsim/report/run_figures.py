"""Figures of a single run, and of a network."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from netsim.network.spectrum import bridges
from netsim.network.topology import Topology
from netsim.report.network_picture import draw_network
from netsim.run.result import Result

MAX_ARROWS = 400


def _finish(ax: Any) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    legend = ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    for text in legend.get_texts():
        text.set_parse_math(False)


def convergence(result: Result) -> Figure:
    """Each metric over time, with theory's prediction dashed. Errors share a panel, and so do costs."""
    history = result.history
    if history["slot"].iloc[-1] > 1:
        history = history[history["slot"] > 0]
    shares = [name for name in result.metrics if name.endswith(("error", "disagreement"))]
    costs = [name for name in result.metrics if name.endswith(("cost", "optimum"))]
    others = [[name] for name in result.metrics if name not in shares + costs]
    panels = [names for names in (shares, costs, *others[:3]) if names]
    panels = panels or [["sent", "delivered"]]
    predicted = result.predict(history["slot"].to_numpy())
    figure = Figure(figsize=(8, 2.4 + 1.8 * len(panels)), layout="constrained")
    heights = [2] + [1] * (len(panels) - 1)
    axes = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for ax, names in zip(axes, panels, strict=True):
        # Matplotlib cannot place ticks for values near the largest float.
        values = history[names].where(history[names].abs() < 1e100)
        for depth, name in enumerate(names):
            # Lines often coincide, so each is wider than those above it.
            style: Any = {"linewidth": 1.5 + 2 * min(depth, 3), "alpha": 0.55 if depth else 1}
            layer = 2 - depth / len(names) / 2
            (line,) = ax.plot(
                history["slot"], values[name], label=name.replace("_", " "), zorder=layer, **style
            )
            if np.isfinite(predicted.get(name, np.nan)).any():
                ax.plot(
                    history["slot"],
                    predicted[name],
                    "--",
                    color=line.get_color(),
                    label="… by theory",
                    zorder=layer,
                )
        positive = values[values > 0]
        if positive.max().max() > 30 * positive.min().min() and not (values < 0).any().any():
            ax.set_yscale("log", nonpositive="mask")
        for number, fault in enumerate(each for each in result.faults if each["at"] is not None):
            until = result.time if fault["until"] is None else fault["until"]
            span = np.array([fault["at"], until]) / result.protocol.slot
            ax.axvspan(*span, color="0.9", zorder=0, label=None if number else "fault")
        ax.set_ylabel(names[0].replace("_", " "), parse_math=False)
        ax.grid(alpha=0.3)
        _finish(ax)
    axes[-1].set(xlabel="slot", xscale="log" if result.slots > 300 and not result.faults else "linear")
    return figure


def space_time(result: Result, start: float = 0.0, end: float | None = None) -> Figure | None:
    """The first messages sent between two times, as lines from sender to receiver. None without a trace."""
    if (trace := result.trace) is None:
        return None
    is_send = trace["event"].isin(["send", "duplicate"])
    in_span = trace["time"].between(start, result.time if end is None else end)
    sends = trace[is_send & in_span].head(MAX_ARROWS)
    ends = trace.loc[~is_send, ["message", "time", "cause"]]
    rows = sends.drop(columns="cause").merge(ends, on="message", suffixes=("", "_end"))
    nodes = np.union1d(sends["source"], sends["target"])
    figure = Figure(figsize=(10, min(2 + 0.35 * len(nodes), 12)), layout="constrained")
    ax = figure.subplots()
    for index, (cause, group) in enumerate(rows.groupby("cause")):
        source, target = np.searchsorted(nodes, group["source"]), np.searchsorted(nodes, group["target"])
        # A dropped message is drawn part of the way, so that it shows where it was going.
        reached = source + 0.35 * np.sign(target - source) if cause else target
        color = f"C{index}" if cause else "0.35"
        lines = np.stack(
            [np.column_stack([group["time"], source]), np.column_stack([group["time_end"], reached])], 1
        )
        ax.add_collection(LineCollection(list(lines), colors=color, linewidths=0.7))
        label = f"dropped: {cause}" if cause else "delivered"
        ax.plot(group["time_end"], reached, "x" if cause else ".", color=color, markersize=5, label=label)
    step = len(nodes) // 60 + 1
    names = [result.protocol.network.topology.names[node] for node in nodes[::step]]
    ax.set_yticks(range(0, len(nodes), step), names, parse_math=False)
    ax.invert_yaxis()
    ax.grid(axis="y", alpha=0.4)
    ax.set(xlabel="time (s)", ylabel="node")
    if (total := int((is_send & in_span).sum())) > len(sends):
        ax.set_title(f"The first {len(sends)} of {total:,} messages", fontsize="medium")
    if len(rows):
        _finish(ax)
    return figure


def network_figure(topology: Topology) -> Figure:
    """The network, with its bridges highlighted."""
    figure = Figure(figsize=(8, 7), layout="constrained")
    draw_network(figure.subplots(), topology, highlight=bridges(topology).tolist())
    return figure
