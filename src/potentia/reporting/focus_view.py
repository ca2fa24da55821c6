"""Plain data about the effect of one input, which the renderers read. `estimators.view_builders` fills it."""

from dataclasses import dataclass

import pandas as pd

from potentia.inference.findings import Methods
from potentia.reporting.views import ModelOverview


@dataclass(frozen=True)
class FocusView:
    """The analysis of one input. A table has the columns of the `Analysis` method of the same name."""

    overview: ModelOverview
    name: str  # The input whose effect is estimated.
    among: str  # The target population: "all" (ATE), "treated" (ATT) or "overlap" (ATO).
    by: str | None  # The input that defines the subgroups.
    is_step: bool  # Whether a numeric input is increased by a step in each row, rather than set to fixed values.
    methods: Methods
    warnings: tuple[str, ...]
    effects: pd.DataFrame  # Differences, in the whole population.
    ratios: pd.DataFrame | None  # The effects as ratios, if the family has a ratio and any effect is estimable.
    hazard_ratios: pd.DataFrame | None  # For a survival target.
    means: pd.DataFrame | None  # None unless an effect is estimable and all contrasts have one population.
    subgroups: pd.DataFrame | None  # The effects by subgroup, if `by` is set.
    subgroup_hazard_ratios: pd.DataFrame | None
    row_effects: pd.DataFrame | None  # The table of `evaluate_effects`, unless there are many contrasts or no estimate.
    overlap: pd.DataFrame
    balance: pd.DataFrame
    sensitivity: pd.DataFrame

    @property
    def label(self) -> str:
        return self.overview.labels.get_label(self.name)

    @property
    def by_label(self) -> str:
        return self.overview.labels.get_label(self.by or "")

    @property
    def is_classical(self) -> bool:
        """Whether the adjusted means are the classical model's."""
        return bool((self.effects["adjustment"] == "linear").all())

    @property
    def has_row_effect_groups(self) -> bool:
        """Whether the predicted effects differ between rows, so that `row_effects` has groups to compare."""
        return self.row_effects is not None and len(self.row_effects) > len(self.effects)

    @property
    def covariates(self) -> list[str]:
        """The labels of the inputs and the fixed effects that the effect is adjusted for."""
        overview = self.overview
        names = [*overview.reported_inputs, *overview.fixed_effects]
        return [overview.labels.get_label(name) for name in names if name != self.name]

    @property
    def overall_frames(self) -> list[pd.DataFrame]:
        """The adjusted means and the effects on each scale, in the whole population."""
        return [frame for frame in (self.means, self.effects, self.ratios, self.hazard_ratios) if frame is not None]

    @property
    def subgroup_frames(self) -> list[pd.DataFrame]:
        """The effects by subgroup, on each scale."""
        return [frame for frame in (self.subgroups, self.subgroup_hazard_ratios) if frame is not None]
