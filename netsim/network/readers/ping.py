"""The output of `ping` on Linux, BSD, macOS, busybox and Windows."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from netsim.core.errors import InputError
from netsim.network.readers.files import FilePath, read_text, reading
from netsim.network.topology import Floats

_START = re.compile(r"\b(?:PING6?\(.*--> |PING6? |Pinging )([^\s(]+)")
_COUNTS_FROM_ZERO = re.compile(r"PING6\(|: \d+ data bytes")
_SEQUENCE = re.compile(r"\b(?:icmp_[sr]eq|seq)[= ](\d+)")
_TIME = re.compile(r"\w([=<])(\d+(?:[.,]\d+)?) ?(ms|мс|usec)")
_SUMMARY = re.compile(r"(\d+) packets transmitted, (\d+) (?:packets )?received")
_WINDOWS_SUMMARY = re.compile(r"\w = (\d+), \w+ = (\d+), \w+ = \d+\s*(?:\(|$)")
_WINDOWS_REFUSAL = re.compile(r"[\d.:a-f]*[.:][\da-f]+ ?: \D+$")
_WINDOWS_SILENCE = re.compile(r"timed out|General failure|transmit failed|unreachable", re.I)
_WRAP = 1 << 16


class PingLog(NamedTuple):
    """Round trips in seconds, in the order of sending, and what a user should know about them."""

    round_trips: Floats
    sent: int
    received: int
    notes: tuple[str, ...] = ()


@dataclass
class _Run:
    """One invocation of ping."""

    first: int | None = None
    latest: int | None = None
    replies: dict[int, float] = field(default_factory=dict)
    mentioned: set[int] = field(default_factory=set)
    refusals: int = 0
    silences: int = 0
    below_resolution: int = 0
    translated: bool = False
    summary: tuple[int, int] | None = None

    def unwrap(self, sequence: int) -> int:
        """Sequence numbers have 16 bits: take the one nearest to the last."""
        if self.latest is not None:
            sequence += _WRAP * round((self.latest - sequence) / _WRAP)
        self.latest = sequence
        self.mentioned.add(sequence)
        return sequence

    def add(self, line: str, number: int) -> None:
        numbered, time = _SEQUENCE.search(line), _TIME.search(line)
        sequence = self.unwrap(int(numbered[1])) if numbered else len(self.replies)
        if time and not re.search(r"DUP!|BAD CHECKSUM", line):
            if sequence in self.replies:
                raise InputError(
                    f"line {number}: a second reply {sequence} is not marked DUP!; if the file joins "
                    "several runs, keep the PING line that starts each"
                )
            value = float(time[2].replace(",", ".")) / (1e6 if time[3] == "usec" else 1e3)
            self.replies[sequence] = value / 2 if time[1] == "<" else value
            self.below_resolution += time[1] == "<"
            self.translated |= not numbered and "time" not in line
        elif not numbered and not time and not self.mentioned:
            if _WINDOWS_REFUSAL.search(line) and not line.startswith(("ping", "From")):
                self.refusals += 1
            elif _WINDOWS_SILENCE.search(line):
                self.silences += 1

    def counts(self) -> tuple[int, int]:
        if self.summary:
            return self.summary
        if self.mentioned:
            first = min(self.mentioned) if self.first is None else min(self.first, *self.mentioned)
            return max(self.mentioned) - first + 1, len(self.replies)
        if self.translated:
            raise InputError("the log has no summary and is not in English, so its losses cannot be counted")
        return len(self.replies) + self.refusals + self.silences, len(self.replies)


def read_ping(path: FilePath) -> PingLog:
    """The replies in a log of one or more runs of ping to one host. Duplicates are left out."""
    with reading(path):
        runs = _parse(read_text(path))
        sent, received = map(sum, zip(*(run.counts() for run in runs), strict=True))
        round_trips = np.array([run.replies[sequence] for run in runs for sequence in sorted(run.replies)])
        if not sent:
            raise InputError("this is not the output of ping: it has no reply and no count of packets sent")
        if not received and not len(round_trips):
            raise InputError(f"ping got no reply at all to its {sent} requests, so the log holds no delay")
        if not len(round_trips):
            raise InputError(
                "the log counts replies but gives none of their times; run ping without -q or -f"
            )
        if not len(round_trips) <= received <= sent:
            raise InputError(
                f"the log lists {len(round_trips)} replies, but counts {received} received of {sent} sent"
            )
        notes = []
        if len(round_trips) < received:
            notes.append(
                f"The ping log gives the times of only {len(round_trips)} of its {received} replies."
            )
        if any(run.replies and not run.summary for run in runs):
            notes.append("The ping log has no summary, so requests lost after its last line are not counted.")
        if rounded := sum(run.below_resolution for run in runs):
            notes.append(
                f"The ping log gives {rounded} of its round trips as <1ms; they are taken as 0.5 ms."
            )
        return PingLog(round_trips, sent, received, tuple(notes))


def _parse(text: str) -> list[_Run]:
    runs, host = [_Run()], None
    for number, spaced in enumerate(text.split("\n"), 1):
        line = " ".join(spaced.split())
        if start := _START.search(line):
            if host not in (None, start[1]):
                raise InputError(f"line {number}: the log pings both {host} and {start[1]}; keep one host")
            host = start[1]
            runs.append(_Run(first=0 if _COUNTS_FROM_ZERO.search(line) else 1))
        elif summary := _SUMMARY.search(line) or _WINDOWS_SUMMARY.search(line):
            # Windows counts a router's "Destination host unreachable" as received.
            refusals = runs[-1].refusals if summary.re is _WINDOWS_SUMMARY else 0
            runs[-1].summary = int(summary[1]), max(int(summary[2]) - refusals, 0)
            runs.append(_Run())
        else:
            runs[-1].add(line, number)
    return runs
