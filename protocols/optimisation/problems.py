"""The `problem` table: which loss, on which data, split how among the agents."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from netsim import InputError, SettingError, Settings, under
from protocols.array_types import Floats, Ints
from protocols.averaging.weights import numbers
from protocols.optimisation.labels import distinct, holders_of
from protocols.optimisation.losses import LogisticLoss, Loss, SquaredLoss

MAX_NUMBERS = 2**28
_GENERATED = ["dimension", "samples", "condition", "noise"]
_BINS = 10


class Losses(NamedTuple):
    whole: Loss
    """f: the mean loss over all the rows, with the ridge."""
    parts: list[Loss]
    """Each holder's fᵢ. Their mean is f, however uneven the split."""


class Problem(Settings):
    loss: ClassVar[type[Loss]]

    regularisation: NonNegativeFloat = 0.01
    """The weight of ‖x‖²/2 in f."""
    split: Literal["sorted", "random", "dirichlet"] = "sorted"
    """How the rows are dealt to the agents."""
    concentration: PositiveFloat = 0.5
    """The parameter of the Dirichlet split. Less is more uneven."""
    seed: NonNegativeInt = 0
    """The seed of the data and the split, which all replications share."""

    dimension: PositiveInt = 10
    """For generated data, the number d of features."""
    samples: PositiveInt = 20
    """For generated data, the rows for each node."""
    condition: float = Field(default=10.0, ge=1)
    """For generated data, the largest variance of a column over the least."""
    noise: NonNegativeFloat = 1.0
    """For generated data, the scale of the noise in the targets."""

    features: Any = None
    """Your own rows, as an array, a sparse matrix or a DataFrame."""
    targets: Any = None
    """The target of each of your rows."""
    file: Path | None = None
    """A table, or a LIBSVM, .npz or .mat file, in place of `features` and `targets`."""
    target: str | None = None
    """The table's column of targets. By default the last."""
    columns: tuple[str, ...] = ()
    """The table's columns of features. By default all the others, except those that name the rows."""
    owners: Any = None
    """In place of `split`: for each row a label of who holds it, or the name of such a column."""
    standardise: bool = False
    """Whether to give each column mean 0 and variance 1."""
    intercept: bool = False
    """Whether to add a column of ones, which is regularised too."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        has_arrays = self.features is not None
        if has_arrays != (self.targets is not None):
            raise SettingError(("targets" if has_arrays else "features",), "this is required but missing")
        for is_unused, keys, text in (
            (has_arrays, ["file"], "give either a file, or features and targets"),
            (has_arrays or self.file, _GENERATED, "this is for generated data; remove it"),
            (not self.file, ["target", "columns"], "this names columns, but there is no file"),
            (self.owners is not None, ["split"], "owners gives the split; remove one"),
            (self.split != "dirichlet", ["concentration"], 'this is for split = "dirichlet"'),
        ):
            for key in keys if is_unused else ():
                if getattr(self, key) != type(self).model_fields[key].default:
                    raise SettingError((key,), text)
        return self

    def noisy(self, predictions: Floats, rng: np.random.Generator) -> Floats:
        raise NotImplementedError

    def checked(self, targets: Any) -> Floats:
        return numbers(_plain(targets))

    def losses(self, nodes: int, holders: Sequence[str]) -> Losses:
        """The data depend on the count of `nodes` alone, so liars, who hold none, leave the optimum alone."""
        data_rng, split_rng = np.random.default_rng(self.seed).spawn(2)
        a, b, owners = self._data(nodes, data_rng)
        if owners is None:
            order, counts = self._split(b, len(holders), split_rng)
        else:
            with under("owners"):
                order, counts = _grouped(holders_of(owners, len(b), holders), len(holders))
        a, b = a[order], b[order]
        if self.standardise:
            varies = np.ptp(a, axis=0) > 0
            a[:, varies] = (a[:, varies] - a[:, varies].mean(axis=0)) / a[:, varies].std(axis=0)
        if self.intercept:
            a = np.column_stack([a, np.ones(len(a))])
        a, ends = np.ascontiguousarray(a), np.cumsum(counts)[:-1]
        parts, weight = zip(np.split(a, ends), np.split(b, ends), strict=True), len(holders) / len(b)
        return Losses(
            self.loss(a, b, 1 / len(b), self.regularisation),
            [self.loss(rows, targets, weight, self.regularisation) for rows, targets in parts],
        )

    def _data(self, nodes: int, rng: np.random.Generator) -> tuple[Floats, Floats, Any]:
        if self.file is None and self.features is None:
            _check_size((nodes * self.samples, self.dimension))
            variances = np.geomspace(1, 1 / self.condition, self.dimension)
            a = rng.standard_normal((nodes * self.samples, self.dimension))
            a *= np.sqrt(variances / variances.sum())
            return a, self.noisy(a @ rng.standard_normal(self.dimension), rng), self.owners
        features, targets, owners = self.features, self.targets, self.owners
        if self.file is not None:
            from netsim.network.readers import read_examples

            column = owners if isinstance(owners, str) else None
            with under("file"):
                features, targets, labels = read_examples(self.file, self.target, column, self.columns)
            owners = labels if column else owners
        with under("file" if self.file else "features"):
            _check_size(getattr(features, "shape", ()))
            a = numbers(features.toarray() if hasattr(features, "toarray") else _plain(features))
            if a.ndim != 2 or not a.size:
                raise InputError(f"should have a row of features for each example, but has shape {a.shape}")
        with under("file" if self.file else "targets"):
            b = self.checked(targets)
            if b.shape not in ((len(a),), (len(a), 1), (1, len(a))):
                raise InputError(f"there are {len(a)} rows of features, but the targets have shape {b.shape}")
        return a, b.ravel(), owners

    def _split(self, b: Floats, holders: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """The rows in the order of their holders, and how many each holds."""
        order = rng.permutation(len(b))
        if self.split != "random":
            order = order[np.argsort(b[order], kind="stable")]
        if self.split != "dirichlet":
            return order, np.diff(np.arange(holders + 1) * len(b) // holders)
        values, classes = np.unique(b[order], return_inverse=True)
        classes = classes if len(values) <= _BINS else np.arange(len(b)) * _BINS // len(b)
        owners = np.concatenate(
            [
                rng.choice(holders, size, p=rng.dirichlet([self.concentration] * holders))
                for size in np.bincount(classes)
            ]
        )
        by_owner, counts = _grouped(owners, holders)
        return order[by_owner], counts


class LeastSquares(Problem):
    loss: ClassVar[type[Loss]] = SquaredLoss
    kind: Literal["least-squares"] = "least-squares"

    def noisy(self, predictions: Floats, rng: np.random.Generator) -> Floats:
        return predictions + self.noise * rng.standard_normal(len(predictions))


class Logistic(Problem):
    loss: ClassVar[type[Loss]] = LogisticLoss
    kind: Literal["logistic"] = "logistic"

    def noisy(self, predictions: Floats, rng: np.random.Generator) -> Floats:
        return np.where(2 * predictions + self.noise * rng.logistic(size=len(predictions)) > 0, 1.0, -1.0)

    def checked(self, targets: Any) -> Floats:
        """The later of the two classes, in sorted order, is +1."""
        classes, places = distinct(targets)
        if len(classes) != 2:
            shown = ", ".join(classes[:5]) + ", …" * (len(classes) > 5)
            raise InputError(f"logistic regression needs targets of two classes, but these are {shown}")
        return 2.0 * places - 1


def _plain(table: Any) -> Any:
    """A DataFrame with columns of several types would become an array of objects."""
    return np.asarray(table).tolist() if hasattr(table, "dtypes") else table


def _check_size(shape: tuple[int, ...]) -> None:
    if np.prod(shape, dtype=float) > MAX_NUMBERS:
        raise InputError(f"data of shape {shape} would pass the limit of {MAX_NUMBERS:,} numbers")


def _grouped(owners: Ints, holders: int) -> tuple[Ints, Ints]:
    return np.argsort(owners, kind="stable"), np.bincount(owners, minlength=holders)
