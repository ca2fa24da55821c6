"""Complete a survival sample with its two nuisance models.

The event model gives each cause's baseline cumulative hazard. The observation model keeps estimated risks unbiased when
censoring or entry depends on the inputs.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from potentia import parallel
from potentia.data import privacy
from potentia.data.design import Design
from potentia.data.sample import Sample
from potentia.families import Survival
from potentia.families.baseline_hazard import fit_survival_family, select_knots
from potentia.families.follow_up import FollowUp
from potentia.training.nuisance_cox import fit_log_hazard_ratios
from potentia.training.observation_model import fit_observation_model


def fit_survival_models(sample: Sample, *, refit_baseline: bool) -> Sample:
    """Return `sample` with its survival family and `y` completed. A sample of another family is returned unchanged.

    The result has the observation terms in `y`, and their coefficients for these rows in its family.

    Pass `refit_baseline=True` for training rows, to replace the marginal baseline by that of a typical row. Pass False
    for validation rows, which keep the baseline of the fitted model.
    """
    family = sample.target.family
    follow_up = sample.follow_up
    if not isinstance(family, Survival) or follow_up is None:
        return sample
    y = sample.y
    with parallel.single_threaded_blas:
        if refit_baseline:
            family = _fit_event_model(sample, follow_up, family.horizon)
            y = family.encode_target(follow_up)
        family, terms = fit_observation_model(sample, follow_up, family, y)
    return replace(sample, target=replace(sample.target, family=family), y=np.column_stack([y, terms]))


def _fit_event_model(sample: Sample, follow_up: FollowUp, horizon: float) -> Survival:
    """Return the family whose baselines are those of a Cox model of each cause."""
    design = sample.design
    relative_hazards = [np.exp(fit_log_hazard_ratios(sample, follow_up, cause)) for cause in follow_up.causes]
    knots = _compute_rounded_knots(follow_up, design)
    return fit_survival_family(follow_up, design.row_weights, design.row_frequencies, horizon, relative_hazards, knots)


def _compute_rounded_knots(follow_up: FollowUp, design: Design) -> NDArray[np.float64]:
    """Return the times at which the baseline is stored, none of which is a rare value."""
    sorted_times = privacy.sort_observations(follow_up.exit, design.frequencies)
    knots = [privacy.round_up(sorted_times, sorted_times[-1])]
    for cause in follow_up.causes:
        *inner_knots, last_event_time = select_knots(follow_up, cause, design.row_weights, design.row_frequencies)
        knots.extend(privacy.round_locations(sorted_times, inner_knots))
        # The last knot is rounded up, so that no event lies beyond the last interval.
        knots.append(privacy.round_up(sorted_times, last_event_time))
    if follow_up.entry is not None:
        # The baseline is 0 up to the first entry, which may be far from the origin, as on the scale of age.
        negated_entries = privacy.sort_observations(-follow_up.entry, design.frequencies)
        knots.append(max(0.0, -privacy.round_up(negated_entries, negated_entries[-1])))
    return np.array(knots)
