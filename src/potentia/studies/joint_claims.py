"""The claims of the 2016 paper, each with the measure that tests it."""

import numpy as np
import pandas as pd

from potentia.studies.claims import PLAIN_TRAINING, TUNED_WEIGHT_DECAY, Claim, format_values
from potentia.studies.joint import (
    BACKPROPAGATION,
    JOINT,
    LOGISTIC,
    PLAIN_STEP,
    SMALL_SAMPLE_SIZE,
    WEIGHT_DECAY,
    Experiment,
    Trial,
    stack_series,
)
from potentia.studies.protocol import StudyData
from potentia.studies.standins import DOMINANT_INPUT

PUBLISHED_TABLE = pd.DataFrame(
    [
        [6, 10, 0.1662, 0.0181, 0.1382, 0.2000, 0.4647],
        [1, 10, 0.1788, 0.0338, 0.1382, 0.2529, 0.1262],
        [None, None, 0.2106, 0.0129, 0.1853, 0.2294, None],
    ],
    pd.Index([JOINT, BACKPROPAGATION, LOGISTIC], name="method"),
    ["step", "hidden", "error_mean", "error_std", "error_min", "error_max", "information"],
).astype({"step": "Int64", "hidden": "Int64"})

_CONTROL_NAMES = {BACKPROPAGATION: PLAIN_TRAINING, LOGISTIC: "logistic regression"}
_ERROR_MEASURES = {
    "error_mean": "Mean test error of the ten draws",
    "error_std": "Standard deviation of the ten draws' test errors",
    "error_min": "Lowest test error of the ten draws",
    "error_max": "Highest test error of the ten draws",
}
_PUBLISHED_MAX_INFORMATION = 0.6  # The end of the paper's Fig. 2.
_THRESHOLD = "our threshold"


def build_claims(experiment: Experiment, data: StudyData) -> list[Claim]:
    return [
        *_build_error_claims(experiment, data),
        *_build_small_sample_claims(experiment, data),
        *_build_information_claims(experiment, data),
        *_build_interpretation_claims(experiment, data),
    ]


def build_report_tables(experiment: Experiment, data: StudyData) -> dict[str, pd.DataFrame]:
    all_seeds = pd.concat([trial.table for trial in experiment.trials])
    means = all_seeds.groupby("method", sort=False).mean().round({"step": 0})
    sections = {"published": PUBLISHED_TABLE, "mean of all seeds": means, "first seed": experiment.table}
    table_1 = pd.concat(sections, names=["source"]).astype({"step": "Int64", "hidden": "Int64"})
    return {"table_1": table_1.reset_index(), "baselines": _tabulate_baselines(experiment)}


def _tabulate_baselines(experiment: Experiment) -> pd.DataFrame:
    """Compare the stand-in with the published baselines on which it was calibrated."""
    errors = experiment.stack_tables("error_mean")
    opposite_count = sum(map(_has_opposite_coefficients, experiment.trials))
    rows = [
        ("Test error of logistic regression", "0.2106", format_values(errors[LOGISTIC])),
        ("Test error of plain training", "0.1788", format_values(errors[BACKPROPAGATION])),
        ("The collinear pair's coefficients", "opposite", f"opposite on {opposite_count} of {len(errors)} seeds"),
    ]
    return pd.DataFrame(rows, columns=["Baseline", "Published", "Stand-in"])


def _get_published_gain(column: str, method: str) -> float:
    published = PUBLISHED_TABLE[column]
    return float(published[method] - published[JOINT])


def _build_error_claims(experiment: Experiment, data: StudyData) -> list[Claim]:
    def compare_errors(statement: str, column: str, method: str) -> Claim:
        errors = experiment.stack_tables(column)
        published = PUBLISHED_TABLE[column]
        return Claim(
            statement,
            published=f"{published[JOINT]:.4f} against {published[method]:.4f}",
            measure=_ERROR_MEASURES[column],
            values=errors[JOINT],
            side="below",
            controls={_CONTROL_NAMES[method]: errors[method]},
            plain_values=None if method == BACKPROPAGATION else errors[BACKPROPAGATION],
            test_ratio=data.test_ratio,
            published_gain=_get_published_gain(column, method),
        )

    mean_errors = experiment.stack_tables("error_mean")
    min_errors = experiment.stack_tables("error_min")
    return [
        compare_errors("The method errs less than plain training.", "error_mean", BACKPROPAGATION),
        Claim(
            "The method errs less than tuned weight decay.",
            published="no such control",
            measure=_ERROR_MEASURES["error_mean"],
            values=mean_errors[JOINT],
            side="below",
            controls={TUNED_WEIGHT_DECAY: mean_errors[WEIGHT_DECAY]},
            plain_values=mean_errors[BACKPROPAGATION],
            test_ratio=data.test_ratio,
        ),
        compare_errors("The method errs less than logistic regression.", "error_mean", LOGISTIC),
        compare_errors(
            "Its errors vary less between draws than those of plain training.", "error_std", BACKPROPAGATION
        ),
        compare_errors("Its worst draw is better than that of plain training.", "error_max", BACKPROPAGATION),
        compare_errors("Its best draw is better than that of logistic regression.", "error_min", LOGISTIC),
        Claim(
            "Its best draw is as good as that of plain training.",
            published="0.1382 for both",
            measure="Lowest test error of the ten draws, minus that of plain training",
            values=min_errors[JOINT] - min_errors[BACKPROPAGATION],
            side="below",
            controls={"half the published gain": _get_published_gain("error_mean", BACKPROPAGATION) / 2},
            test_ratio=data.test_ratio,
        ),
    ]


def _build_small_sample_claims(experiment: Experiment, data: StudyData) -> list[Claim]:
    """Build a claim for each control, as the paper names none. The gain must also be smaller than with all rows."""
    small_errors = stack_series([trial.small_sample_errors for trial in experiment.trials])
    full_errors = experiment.stack_tables("error_mean")
    return [
        Claim(
            f"With fewer than 1,000 patterns, the gain over {control_name} vanishes.",
            published="stated without figures",
            measure=f"Gain in mean test error with {SMALL_SAMPLE_SIZE} modelling rows",
            values=small_errors[method] - small_errors[JOINT],
            side="below",
            controls={
                "half the published gain": _get_published_gain("error_mean", method) / 2,
                "the gain with all rows": full_errors[method] - full_errors[JOINT],
            },
            test_ratio=data.test_ratio,
        )
        for method, control_name in _CONTROL_NAMES.items()
    ]


def _build_information_claims(experiment: Experiment, data: StudyData) -> list[Claim]:
    information = experiment.stack_histories("information")
    strong_counts = experiment.stack_histories("strong_weight_count")
    last_step = experiment.rule.steps
    r_max = experiment.rule.r_max
    high_information = pd.DataFrame([_summarize_high_information(trial) for trial in experiment.trials])
    strong_measure = f"Weights of at least half the largest, at r = {r_max:g}"
    return [
        Claim(
            "Joint information rises with r.",
            published="from 0.13 to nearly 0.6",
            measure=f"Eq. 10 over log(ML), at r = {r_max:g}",
            values=information[last_step],
            side="above",
            controls={PLAIN_TRAINING: information[PLAIN_STEP]},
        ),
        Claim(
            "Information can be pushed further.",
            published="stated without figures",
            measure=f"Eq. 10 over log(ML), at r = {2 * r_max:g} with a lower learning rate",
            values=high_information["information"],
            side="above",
            controls={"the paper's set-up": information[last_step]},
        ),
        Claim(
            f"The error rises when information is pushed beyond {_PUBLISHED_MAX_INFORMATION}.",
            published="“in direct proportion”",
            measure="Mean test error of those draws, at their last step",
            values=high_information["error"],
            side="above",
            controls={f"their step nearest {_PUBLISHED_MAX_INFORMATION}": high_information["reference_error"]},
            test_ratio=data.test_ratio,
        ),
        Claim(
            "Strong connections become fewer.",
            published="shown in Fig. 3",
            measure=strong_measure,
            values=strong_counts[last_step],
            side="below",
            controls={PLAIN_TRAINING: strong_counts[PLAIN_STEP]},
        ),
        Claim(
            "In the end one connection is strong.",
            published="1, in the draw of Fig. 3",
            measure=strong_measure,
            values=strong_counts[last_step],
            side="below",
            controls={_THRESHOLD: 2, PLAIN_TRAINING: strong_counts[PLAIN_STEP]},
        ),
    ]


def _summarize_high_information(trial: Trial) -> dict[str, float]:
    """Return the last step's measures, and the error at the step nearest the paper's information if it was exceeded."""
    history = trial.high_information_history
    last_step = history.index[-1]
    nearest_step = (history["information"] - _PUBLISHED_MAX_INFORMATION).abs().idxmin()
    information = history["information"][last_step]
    reference_error = np.nan
    if information > _PUBLISHED_MAX_INFORMATION and nearest_step != last_step:
        reference_error = history["error"][nearest_step]
    return {"information": information, "error": history["error"][last_step], "reference_error": reference_error}


def _build_interpretation_claims(experiment: Experiment, data: StudyData) -> list[Claim]:
    def measure_step(trial: Trial, step: int) -> dict[str, float]:
        return _measure_weights(trial, trial.model.prototype("joint", step, members=True))

    trials = experiment.trials
    joint = pd.DataFrame([measure_step(trial, trial.optimal_step) for trial in trials])
    plain = pd.DataFrame([measure_step(trial, PLAIN_STEP) for trial in trials])
    logistic = pd.DataFrame([_measure_weights(trial, trial.logistic.coefficients) for trial in trials])
    published_pair = "“almost evenly”, against opposite coefficients"

    claims = []
    if data.synthetic:  # The dominant input of any other table is unknown.
        claims.append(
            Claim(
                "The collective weights single out the dominant input.",
                published="No. 8 is the largest",
                measure=f"Weight of {DOMINANT_INPUT} over the largest other weight",
                values=joint["dominance"],
                side="above",
                controls={"a tie": 1},
                plain_values=plain["dominance"],
            )
        )
    return [
        *claims,
        Claim(
            "The draws agree on one input more than under plain training.",
            published="5 of 10 draws, with no control",
            measure="Draws whose largest adjusted weight is on the leading input",
            values=joint["agreeing_count"],
            side="above",
            controls={PLAIN_TRAINING: plain["agreeing_count"]},
        ),
        Claim(
            "The collinear pair's weights lie closer together than its logistic coefficients.",
            published=published_pair,
            measure="Their difference, over the largest weight of any input",
            values=joint["pair_difference"],
            side="below",
            controls={_CONTROL_NAMES[LOGISTIC]: logistic["pair_difference"]},
            plain_values=plain["pair_difference"],
        ),
        Claim(
            "The pair's weights are almost even, and not merely both small.",
            published=published_pair,
            measure="Their difference, over the sum of their magnitudes: 0 if equal, 1 if of opposite sign",
            values=joint["pair_imbalance"],
            side="below",
            controls={_THRESHOLD: 0.5},
            plain_values=plain["pair_imbalance"],
        ),
        Claim(
            "The other collective weights resemble the logistic coefficients.",
            published="“quite similar”",
            measure="Their correlation, without the leading input and the pair",
            values=joint["logistic_correlation"],
            side="above",
            controls={_THRESHOLD: 0.5},
            plain_values=plain["logistic_correlation"],
        ),
    ]


def _has_opposite_coefficients(trial: Trial) -> bool:
    if not trial.collinear_pair:
        return False
    coefficients = trial.logistic.coefficients.loc[list(trial.collinear_pair)].mean(axis=1)
    return bool(coefficients.prod() < 0)


def _measure_weights(trial: Trial, member_weights: pd.DataFrame) -> dict[str, float]:
    """Compute the measures of the interpretation claims from weights of shape (n_inputs, n_members)."""
    weights = member_weights.mean(axis=1)
    magnitudes = weights.abs()
    leading_input = magnitudes.idxmax()
    pair = list(trial.collinear_pair)

    # The two levels of a binary column differ only by rounding, so the tolerance counts them as one input.
    member_magnitudes = member_weights.abs()
    agrees = np.isclose(member_magnitudes.loc[leading_input], member_magnitudes.max(), rtol=1e-3)

    # The claims on the pair are testable only if the regression gives it opposite signs.
    pair_difference = np.nan
    if _has_opposite_coefficients(trial):
        pair_difference = np.ptp(weights[pair])

    largest_other = magnitudes.drop(DOMINANT_INPUT, errors="ignore").max()
    other_weights = weights.drop([leading_input, *pair])
    return {
        "agreeing_count": agrees.sum(),
        "dominance": magnitudes.get(DOMINANT_INPUT, np.nan) / largest_other,
        "pair_difference": pair_difference / magnitudes.max(),
        "pair_imbalance": pair_difference / (magnitudes[pair].sum() or np.nan),
        "logistic_correlation": other_weights.corr(trial.logistic.coefficients.mean(axis=1), min_periods=3),
    }
