"""What both studies share: each seed's split of the data, the fits, and the weight decay control."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from potentia.data.alignment import require_aligned_indexes
from potentia.data.sample import Sample, prepare_sample
from potentia.diagnostics.messages import format_diagnostic
from potentia.errors import InputError, PotentiaWarning
from potentia.estimators import PotentialityClassifier
from potentia.networks.rules import Rule
from potentia.training.presets import PRESETS

# The 2016 paper models 1,000 of its 1,340 rows, and tests on the others.
MODELLING_FRACTION = 1000 / 1340
MIN_ROWS_PER_CLASS = 10
# A numeric target with more distinct values than this is continuous, not a set of class labels.
_MAX_NUMERIC_CLASSES = 10

type TableGenerator = Callable[[int], tuple[pd.DataFrame, pd.Series]]


@dataclass(frozen=True)
class Split:
    """One seed's data. Members draw their training and validation rows from `X`. `X_test` is only scored."""

    seed: int
    X: ArrayLike
    y: NDArray[np.bool_]
    X_test: ArrayLike
    y_test: NDArray[np.bool_]
    synthetic: bool = False

    @property
    def minority_count(self) -> int:
        """The number of modelling rows in the minority class."""
        return int(np.bincount(self.y, minlength=2).min())

    def subsample_modelling_rows(self, row_count: int) -> Split:
        """Return a split with `row_count` random modelling rows and the same test rows."""
        rng = np.random.default_rng([self.seed, 2])
        indices = np.sort(rng.permutation(len(self.y))[:row_count])
        return replace(self, X=_safe_indexing(self.X, indices), y=self.y[indices])


@dataclass(frozen=True)
class StudyData:
    """The splits of all seeds. The report's figures show the first."""

    splits: tuple[Split, ...]
    event: str = "y = 1"  # The positive class, in words.
    notes: tuple[str, ...] = ()  # Diagnostics on the rows and the target.
    column_notes: tuple[str, ...] = ()

    @property
    def synthetic(self) -> bool:
        return self.splits[0].synthetic

    @property
    def test_ratio(self) -> float:
        """See `Claim.test_ratio`."""
        if self.synthetic:
            return 0.0
        return len(self.splits[0].y_test) / len(self.splits[0].y)


def generate_standin_data(generate_table: TableGenerator, seeds: range) -> StudyData:
    """Generate and split an independent synthetic table for each seed."""
    splits = []
    for seed in seeds:
        X, y = generate_table(seed)
        split = _split_rows(X, y.to_numpy() == 1, groups=np.arange(len(y)), max_rows=len(y), seed=seed)
        splits.append(replace(split, synthetic=True))
    return StudyData(tuple(splits))


def split_user_table(X: ArrayLike, y: ArrayLike, seeds: range, max_rows: int) -> StudyData:
    """Split at most `max_rows` rows of one table for each seed, in the paper's proportions."""
    require_aligned_indexes(X=X, y=y)
    target_values = np.asarray(y).ravel()
    is_continuous = target_values.dtype.kind in "iuf" and len(pd.unique(target_values)) > _MAX_NUMERIC_CLASSES
    sample = prepare_sample(X, y, classify=not is_continuous)
    event, is_event = _binarize_target(sample)
    groups = sample.design.groups
    if groups is None:
        groups = np.arange(len(is_event), dtype=np.int32)
    splits = tuple(_split_rows(X, is_event, groups, max_rows, seed) for seed in seeds)

    minority_count = min(split.minority_count for split in splits)
    if minority_count < MIN_ROWS_PER_CLASS or not all(len(split.y_test) for split in splits):
        raise InputError(
            f"Too few rows for the study: one seed's {len(splits[0].y):,} modelling rows contain {minority_count} of "
            f"the minority class (with or without {event}), and at least {MIN_ROWS_PER_CLASS} are required. Add rows "
            f"of that class or, if the table has more than {max_rows:,} rows, subsample the majority class."
        )

    notes = [format_diagnostic(diagnostic) for diagnostic in sample.diagnostics]
    if len(is_event) > max_rows:
        notes.append(f"Each seed draws {max_rows:,} of the table's {len(is_event):,} rows at random.")
    if sample.target.family.class_count != 2:
        notes.append(f"The studies need two classes, so the rows with {event} are compared with all others.")
    column_notes = [
        f"{column.name}: {' '.join(map(format_diagnostic, column.diagnostics))}"
        for column in sample.schema.columns
        if column.diagnostics
    ]
    return StudyData(splits, event, tuple(notes), tuple(column_notes))


def override_rule[RuleT: Rule](study: str, rule: RuleT, options: Mapping[str, object]) -> RuleT:
    """Return a validated copy of the study's `rule`, with the parameters in `options`."""
    valid_names = rule.get_params()
    for name in options:
        if name not in valid_names:
            raise InputError(f"The study {study} has no option {name}. It takes {', '.join(valid_names)}.")
    rule = clone(rule).set_params(**options)
    rule.check()
    return rule


def build_estimator(preset: str, rule: Rule | None, max_iter: int | None = None) -> PotentialityClassifier:
    """Return an unfitted estimator with one work's hyperparameters. `max_iter=None` keeps the preset's."""
    estimator = PotentialityClassifier(**PRESETS[preset], interpret="networks", n_jobs=1)
    estimator.set_params(potentiality=rule)
    if max_iter is not None:
        estimator.set_params(max_iter=max_iter)
    return estimator


def fit_model(estimator: PotentialityClassifier, split: Split, **parameters: object) -> PotentialityClassifier:
    """Fit a copy of `estimator`, with `parameters` changed, on the modelling rows.

    The seed alone determines the training rows and the initial weights, so all fits on one split are paired.
    """
    model = clone(estimator).set_params(random_state=split.seed, **parameters)
    with suppress_warnings():
        return model.fit(split.X, split.y)


def tune_weight_decay(
    estimator: PotentialityClassifier, split: Split, candidates: Sequence[float], **parameters: object
) -> PotentialityClassifier:
    """Fit a model for each candidate `weight_decay`, and return the one with the lowest validation loss."""
    models = (fit_model(estimator, split, weight_decay=candidate, **parameters) for candidate in candidates)
    return min(models, key=_compute_best_validation_loss)


def map_splits[Result](
    function: Callable[[Split], Result], splits: Sequence[Split], n_jobs: int | None
) -> list[Result]:
    """Call `function` on each split. It uses processes, because the rules hold the GIL for much of their time."""
    worker_count = min(effective_n_jobs(n_jobs), len(splits) or 1)
    return Parallel(worker_count)(delayed(_call_without_warnings)(function, split) for split in splits)


def suppress_warnings() -> warnings.catch_warnings:
    """Suppress the table's diagnostics, which every fit would repeat. The report and the summary list them once."""
    return warnings.catch_warnings(action="ignore", category=PotentiaWarning)


def _call_without_warnings[Result](function: Callable[[Split], Result], split: Split) -> Result:
    with suppress_warnings():
        return function(split)


def _compute_best_validation_loss(model: PotentialityClassifier) -> float:
    return float(model.history().groupby("member")["validation_loss"].min().mean())


def _binarize_target(sample: Sample) -> tuple[str, NDArray[np.bool_]]:
    """Return a description of the positive class, and the mask of its rows."""
    target = sample.target
    y = sample.y
    if target.family.class_count == 2:
        return f"{target.name} = {target.outcomes[0]}", y == 1
    if target.family.has_classes:
        majority_class = np.bincount(y).argmax()
        return f"{target.name} = {target.labels[majority_class]}", y == majority_class
    median = np.median(y)
    if median < y.max():
        return f"{target.name} > {median:.10g} (the median)", y > median
    return f"{target.name} = {median:.10g} (the median)", y == median


def _split_rows(X: ArrayLike, y: NDArray[np.bool_], groups: NDArray, max_rows: int, seed: int) -> Split:
    """Shuffle and split whole `groups` of duplicate rows, so that no test row has a duplicate in the modelling rows."""
    rng = np.random.default_rng([seed, 1])
    group_ranks = rng.permutation(groups.max() + 1)[groups]
    row_count = min(len(y), max_rows)
    sorted_ranks = np.sort(group_ranks)
    last_modelling_rank = sorted_ranks[round(row_count * MODELLING_FRACTION) - 1]
    last_test_rank = sorted_ranks[row_count - 1]
    modelling = np.flatnonzero(group_ranks <= last_modelling_rank)
    test = np.flatnonzero((group_ranks > last_modelling_rank) & (group_ranks <= last_test_rank))
    return Split(seed, _safe_indexing(X, modelling), y[modelling], _safe_indexing(X, test), y[test])
