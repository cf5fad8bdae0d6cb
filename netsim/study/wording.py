"""Numbers, names and tables as people read them, the same in the terminal and on the page."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from netsim.study.key_names import key_words as key_words
from netsim.study.statistics import Estimate

# Times are rounded to nanoseconds, which would otherwise make every latency ten digits long.
_MOST_IN_AN_INTERVAL = 6
_LEAST_WIDTH_SHOWN = 0.8
_DECIMAL = re.compile(r"(?<![\w.])\d+\.\d+(?:e[-+]?\d+)?(?![\d.])")
# A setting with more digits than this was computed, and not typed.
_MOST_TYPED = 6


def number(value: float, sign: str = "", digits: int = 3) -> str:
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        return f"{sign}∞" if value > 0 else "-∞"
    if 10**digits - 0.5 <= abs(value) < 1e7:
        return f"{value:{sign},.0f}"
    return f"{value:{sign},.{digits}g}" if value else "0"


def given(value: float) -> str:
    """A number that the user chose, and that rounding would misquote."""
    return number(value, digits=12)


def amount(metric: str, value: float) -> str:
    """A value of a metric. Bytes get a unit, in powers of ten."""
    if metric not in ("bytes_sent", "bytes_to_target") or not 0 < value < math.inf:
        return number(value)
    power = min(max(int(math.log10(float(f"{value:.3g}"))) // 3, 0), 4)
    return f"{number(value / 1000**power)} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def digits_to_tell(one: float, other: float, fewest: int = 3, most: int = 12) -> int:
    """How many digits show that two numbers differ, unless they do so only by rounding."""
    return next((n for n in range(fewest, most + 1) if number(one, "", n) != number(other, "", n)), fewest)


def apart(one: float, other: float) -> tuple[str, str]:
    digits = digits_to_tell(one, other)
    return number(one, "", digits), number(other, "", digits)


def digits_of_interval(low: float, high: float, fewest: int = 3, most: int = 12) -> int:
    """How many digits tell its ends apart, and do not make it look much narrower than it is."""
    if not 0 < high - low < math.inf:
        return fewest
    for digits in range(fewest, most + 1):
        start, end = (float(number(x, digits=digits).replace(",", "")) for x in (low, high))
        if end - start >= _LEAST_WIDTH_SHOWN * (high - low):
            return digits
    return digits_to_tell(low, high, fewest, most)


def in_digits(estimate: Estimate, sign: str = "") -> list[str]:
    digits = digits_of_interval(float(estimate.low), float(estimate.high), most=_MOST_IN_AN_INTERVAL)
    return [number(part, sign, digits) for part in estimate]


def with_interval(estimate: Estimate, sign: str = "") -> str:
    value, low, high = in_digits(estimate, sign)
    return value if math.isnan(estimate.low) or low == high else f"{value} ({low} to {high})"


def words(metric: str) -> str:
    return metric.replace("_", " ") + " in seconds" * (metric in ("recovery_time", "mean_delay"))


def measure(statistic: str, metric: str) -> str:
    """As in "mean error"."""
    return f"{statistic} {'of the ' * metric.startswith(('mean_', 'median_'))}{words(metric)}"


def roughly(value: float, doubt: float, rounding: Callable[[float], int] = round) -> float:
    """Without the digits that are smaller than the doubt, though with two at least."""
    if not (0 < abs(value) < math.inf and doubt > 0):
        return value
    step = 10.0 ** math.floor(math.log10(min(doubt, abs(value) / 10)))
    return float(f"{step * rounding(round(value / step, 6)):.12g}")


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).removesuffix(".0" * isinstance(cell, float))


def _shortened(cell: Any, digits: int) -> str:
    def cut(found: re.Match[str]) -> str:
        value = float(found[0])
        # A probability of 0.9999 or 99.99% is nothing like certainty.
        whole = 100 if found.string.endswith("%") else 1
        return number(value, digits=digits_to_tell(value, whole, digits, most=17)).replace(",", "")

    return _DECIMAL.sub(cut, _text(cell))


def setting_words(cells: Iterable[Any]) -> list[str]:
    """The values of one key. If they were computed, as 0.266666666667 was, they are cut but stay distinct."""
    cells = list(cells)
    texts = {cell: _text(cell) for cell in cells}
    decimals = (float(found) for text in texts.values() for found in _DECIMAL.findall(text))
    unsettled = set(texts) if any(float(f"{x:.{_MOST_TYPED}g}") != x for x in decimals) else set()
    for digits in range(3, 18):
        texts |= {cell: _shortened(cell, digits) for cell in unsettled}
        uses = Counter(texts.values())
        unsettled = {cell for cell, text in texts.items() if uses[text] > 1}
    return [texts[cell] for cell in cells]


def opening(phrase: str, text: str) -> str:
    sentence = f"{phrase}, {text}" if phrase else text
    return sentence[0].upper() + sentence[1:]


@dataclass
class Table:
    title: str
    labels: list[tuple[str, list[str]]]
    """The columns that say what a row is about, each a heading and its cells."""
    numbers: list[tuple[str, list[str]]]
    file: str = "answer.csv"
    more: int = 0
    """How many rows were left out."""

    @property
    def columns(self) -> list[tuple[str, list[str]]]:
        return self.labels + self.numbers

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(cells for _, cells in self.columns), strict=True))

    def head(self, most: int) -> Table:
        labels, numbers = (
            [(name, cells[:most]) for name, cells in part] for part in (self.labels, self.numbers)
        )
        return Table(self.title, labels, numbers, self.file, self.more + len(self.rows[most:]))


def label_columns(rows: list[dict[str, Any]], keys: Iterable[str]) -> list[tuple[str, list[str]]]:
    return [(key, setting_words(row.get(key) for row in rows)) for key in keys]


def intervals(rows: list[dict[str, Any]], value: str, low: str, high: str, sign: str = "") -> list[str]:
    return [with_interval(Estimate(row[value], row[low], row[high]), sign) for row in rows]
