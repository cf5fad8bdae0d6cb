"""The output of `ping` on Linux, BSD, macOS, busybox and Windows."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from netsim.core.errors import InputError
from netsim.core.units import PER_SECOND
from netsim.network.readers.files import FilePath, read_text, reading
from netsim.network.readers.table import column_key
from netsim.network.topology import Floats

_START = re.compile(r"\b(?:PING6?\(.*--> |PING6? |Pinging )([^\s(]+)")
_COUNTS_FROM_ZERO = re.compile(r"PING6\(|\)(?: from \S+)?: \d+ data bytes")
_SEQUENCE = re.compile(r"\b(?:icmp_[sr]eq|seq)[= ](\d+)")
_FIELD = re.compile(r"([^\W\d]+) ?(=|< ?)(\d+(?:[.,]\d+)?)(?= ?([^\W\d]+)(?![\w=<]))")
_IS_REPLY = re.compile(r"\b(?:ttl|hlim|time|rtt)[=<]", re.I)
# Windows cuts "<1ms" short in some languages.
_MILLISECONDS = ("m", "мс", "мсек", "毫秒", "ミリ秒")
_SUMMARY = re.compile(r"(\d+) packets transmitted, (\d+) (?:packets )?received")
_TRANSLATED_SUMMARY = re.compile(r"\D*(\d+) ?[^\d=/]+[,，、][^\d=/]*(\d+)\b")
_WINDOWS_SUMMARY = re.compile(r"\w = (\d+)[,，、] ?\w+ = (\d+)[,，、] ?\w+ = \d+\s*(?:\(|$)")
_WINDOWS_REFUSAL = re.compile(r"(?:\d\.\d+|:[\da-f]+)\b[^\d:]*: [^\d:]+$")
_WINDOWS_SILENCE = re.compile(
    r"Request timed out|General failure|transmit failed|Destination \w+ unreachable"
)
_ADDRESS = re.compile(r"\b\d+\.\d+\.\d+\.\d+\b")
_WRAP = 1 << 16
_MOST_OVERTAKEN = 1000


class PingLog(NamedTuple):
    """Round trips in seconds, in the order of sending, and what a user should know about them."""

    round_trips: Floats
    sent: int
    received: int
    notes: tuple[str, ...] = ()


class _Time(NamedTuple):
    label: str
    seconds: float
    is_bound: bool


def _time_in(line: str) -> _Time | None:
    """The first field whose value has a unit of time."""
    for label, sign, digits, word in _FIELD.findall(line):
        unit = "ms" if word in _MILLISECONDS else column_key(word)
        if unit in PER_SECOND:
            return _Time(label, float(digits.replace(",", ".")) / PER_SECOND[unit], sign != "=")
    return None


@dataclass
class _Run:
    """One invocation of ping. `first` is its first sequence number, if its opening line was seen."""

    first: int | None = None
    latest: int | None = None
    lowest: int = _WRAP
    highest: int = 0
    replies: dict[int, float] = field(default_factory=dict)
    repeated_on: int = 0
    refusals: int = 0
    silences: int = 0
    below_resolution: int = 0
    translated: bool = False
    summary: tuple[int, int] | None = None

    def unwrap(self, sequence: int, number: int) -> int:
        """Sequence numbers have 16 bits. They go forward, unless the reply can be one that is late."""
        if self.latest is not None:
            ahead = self.latest + (sequence - self.latest) % _WRAP
            behind = ahead - _WRAP
            is_awaited = behind >= self.lowest and behind not in self.replies
            is_late = ahead - self.latest > _WRAP // 2 and is_awaited
            sequence = behind if is_late or self.latest - behind <= _MOST_OVERTAKEN else ahead
            if sequence - self.latest > _WRAP // 2 and behind in self.replies:
                self.repeated_on = self.repeated_on or number
        self.latest = sequence
        self.lowest, self.highest = min(self.lowest, sequence), max(self.highest, sequence)
        return sequence

    def add(self, line: str, number: int) -> None:
        if re.search(r"DUP!|BAD CHECKSUM", line) and self.replies:
            return
        numbered, time = _SEQUENCE.search(line), _time_in(line)
        sequence = self.unwrap(int(numbered[1]), number) if numbered else len(self.replies)
        if "BAD CHECKSUM" in line:
            return
        if time and sequence in self.replies:
            self.repeated_on = self.repeated_on or number
        elif time:
            self.replies[sequence] = time.seconds / 2 if time.is_bound else time.seconds
            self.below_resolution += time.is_bound
            self.translated |= time.label not in ("time", "rtt")
        elif _IS_REPLY.search(line):
            raise InputError(
                f"line {number}: this reply gives no time with a unit, so it is no delay and no loss"
            )
        elif self.latest is None:
            if _WINDOWS_REFUSAL.search(line) and not line.startswith(("ping", "From")):
                self.refusals += 1
            elif _WINDOWS_SILENCE.search(line):
                self.silences += 1

    def summary_in(self, line: str) -> tuple[int, int] | None:
        if found := _SUMMARY.search(line) or _WINDOWS_SUMMARY.search(line):
            return int(found[1]), int(found[2])
        if (
            self.latest is not None
            and not _SEQUENCE.search(line)
            and (found := _TRANSLATED_SUMMARY.match(line))
        ):
            sent, received = int(found[1]), int(found[2])
            if received == len(self.replies) and sent > self.highest - self.lowest:
                return sent, received
        return None

    def counts(self) -> tuple[int, int]:
        if self.repeated_on and not (self.summary and self.summary[1] == len(self.replies)):
            raise InputError(
                f"line {self.repeated_on}: a second reply to one request is not marked DUP!; if the file "
                "joins several runs, keep the PING line that starts each"
            )
        if self.summary:
            # Windows counts a router's "Destination host unreachable" as received.
            return self.summary[0], max(self.summary[1] - self.refusals * (self.latest is None), 0)
        if self.latest is not None:
            first = self.lowest if self.first is None else min(self.first, self.lowest)
            return self.highest - first + 1, len(self.replies)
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
    runs, host, address = [_Run()], None, None
    lines = [" ".join(line.split()) for line in text.rstrip().split("\n")]
    if _IS_REPLY.search(lines[-1]) and not _time_in(lines[-1]) and len(lines) > 1:
        lines.pop()  # The log was cut off in the middle of a line.
    for number, line in enumerate(lines, 1):
        run = runs[-1]
        if start := _START.search(line):
            host = _one_host(host, start[1], number)
            runs.append(_Run(first=0 if _COUNTS_FROM_ZERO.search(line) else 1))
        elif summary := run.summary_in(line):
            if run.first is None and run.latest is None and len(runs) > 1:
                summary = _since_break(summary, runs)
            run.summary = summary
            runs.append(_Run())
        else:
            run.add(line, number)
            if host is None and (sender := _ADDRESS.search(line)) and _time_in(line):
                address = _one_host(address, sender[0], number)
    return runs


def _one_host(known: str | None, host: str, line: int) -> str:
    if known not in (None, host):
        raise InputError(f"line {line}: the log pings both {known} and {host}; keep one host")
    return host


def _since_break(summary: tuple[int, int], runs: list[_Run]) -> tuple[int, int]:
    """Ctrl+Break makes Windows print its counts so far and go on, so later counts include them."""
    *earlier, run = runs
    heard = len(run.replies) + run.refusals
    sent, received = summary
    for before in reversed(earlier):
        is_own = received == heard and (run.translated or sent == heard + run.silences)
        if is_own or not before.summary:
            break
        sent, received = sent - before.summary[0], received - before.summary[1]
    return (sent, received) if received == heard <= sent else summary
