"""Plain data about a fitted model, which the renderers read. `estimators.view_builders` fills it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from potentia.data.display_labels import DisplayLabels
from potentia.data.schema import Column, Schema
from potentia.data.target import Target
from potentia.deployment.state import TemporalHoldout
from potentia.fitted import Run
from potentia.inference.config import FDR_LEVEL
from potentia.inference.findings import Methods

# Values of the `pattern` column of `inputs()` and `sets()`.
NOT_ESTABLISHED = "not established"
NOT_TESTED = "not tested"


#: A plot of a categorical input with more levels than this ranks them, and omits their labels.
MAX_NAMED_LEVELS = 40


@dataclass(frozen=True)
class ModelOverview:
    """The target, the columns and the settings of a fit, with its diagnostics as text. It needs no findings."""

    target: Target
    schema: Schema
    run: Run
    labels: DisplayLabels
    has_findings: bool
    warnings: tuple[str, ...]  # Diagnostics that could change a conclusion, from every stage of the fit.
    notes: tuple[str, ...]  # The other diagnostics of the whole table.
    column_notes: dict[str, str]  # All diagnostics of each column, by column name.
    method_deviations: tuple[str, ...]  # Deviations from the default method, which a methods section must state.

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The schema's columns, by name."""
        return {column.name: column for column in self.schema.columns}

    @property
    def used_inputs(self) -> list[str]:
        """The names of the columns that were not excluded from the model."""
        return [name for name, column in self.columns.items() if column.is_used]

    @property
    def fixed_effects(self) -> tuple[str, ...]:
        return tuple(self.run.fixed_effects)

    @property
    def reported_inputs(self) -> list[str]:
        """The names of the used inputs that are not fixed effects."""
        return [name for name in self.used_inputs if name not in self.fixed_effects]


@dataclass(frozen=True)
class FindingsView(ModelOverview):
    """All findings of a fit. A table has the columns of the estimator's method of the same name."""

    estimand: str  # "overlap" for overlap-weighted effects, or "shift" for the mean change over a shift of all rows.
    methods: Methods | None  # None if the findings come from a method that did not start from the classical model.
    skill: str  # How the ensemble compares with the baselines: see `inference.findings.Skill`.
    level: float  # The confidence level of every interval.
    effects: dict[str, pd.DataFrame]  # By scale: "response" and "link".
    counts: dict[str, pd.DataFrame]  # By scale, the rows and events of both levels of each row of `effects`.
    inputs: pd.DataFrame  # The reported inputs, each with its pattern for the outcome on which its effect is largest.
    inputs_by_outcome: dict[str, pd.DataFrame]
    curves: dict[str, pd.DataFrame]  # Of the most important nonlinear inputs.
    rankings: dict[str, pd.DataFrame]  # The curves of the most important high-cardinality inputs.
    interactions: pd.DataFrame
    pairs: dict[tuple[str, str], pd.DataFrame]  # Of the strongest interactions.
    sets: pd.DataFrame
    survival: pd.DataFrame  # Empty unless the target is a time to an event.
    scores: pd.DataFrame
    temporal_holdout: TemporalHoldout | None
    calibration: pd.DataFrame
    fidelity: float
    prototype: pd.DataFrame
    member_prototypes: pd.DataFrame
    history: pd.DataFrame

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The outcomes that the findings cover. A target with very many classes has only its most frequent ones."""
        return tuple(self.inputs_by_outcome)

    @property
    def is_classical(self) -> bool:
        """Whether no estimate has a term beyond those of the classical model."""
        effects = pd.concat(self.effects.values())
        adjustments = effects.loc[effects["effect"].notna(), "adjustment"]
        return self.methods is not None and not self.methods.uses_networks and bool((adjustments == "linear").all())


@dataclass(frozen=True)
class RuleTables:
    """The additional tables in the report of a model that was fitted with a rule."""

    first_layer: pd.DataFrame  # Of member 0, indexed by feature name.
    joint_prototypes: pd.DataFrame  # Each member's adjusted weights (Eq. 11).
    layer_history: pd.DataFrame


def is_significant(rows: Any) -> Any:
    """Return whether the q-value is at most `FDR_LEVEL`.

    `rows` is one row of `inputs` or `sets`, which gives a bool, or the whole table, which gives a boolean Series.
    """
    return rows.q_value <= FDR_LEVEL


def is_nonlinear(row: Any) -> bool:
    """Return whether a row of `inputs` is of a significant numeric or date input whose curve is nonlinear."""
    has_nonlinear_term = row.kind in ("numeric", "date") and not row.linear
    return bool((row.pattern == "turns" or has_nonlinear_term) and is_significant(row))
