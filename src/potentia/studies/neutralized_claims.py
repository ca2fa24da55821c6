"""The claims of the slides, each with the measure that tests it."""

import pandas as pd

from potentia.papers.step_series import MIN_WIDTH_FRACTION
from potentia.studies import neutralized
from potentia.studies.claims import PLAIN_TRAINING, TUNED_WEIGHT_DECAY, Claim, format_values
from potentia.studies.neutralized import LAST_PEAK_STEP_FRACTION, MIN_PLATEAU_RATIO, Experiment, format_beta
from potentia.studies.protocol import StudyData

PUBLISHED_TABLE = pd.DataFrame(
    [[159, 0.836, 0.014, 0.783], [440, 0.805, 0.011, 0.953], [717, 0.806, 0.012, 0.939], [314, 0.224, 0.108, 0.959]],
    pd.Index(["peak 1", "peak 2", "peak 3", "optimal"], name="point"),
    ["step", "ratio_potentiality", "divergence", "test_accuracy"],
)

_SHOWN_AS_CURVE = "shown as a curve"


def build_claims(experiment: Experiment, data: StudyData) -> list[Claim]:
    claims = [
        *_build_reduction_claims(experiment),
        *_build_accuracy_claims(experiment, data),
        *_build_prototype_claims(experiment),
    ]
    if data.synthetic:  # The nonlinear inputs of any other table are unknown.
        claims += _build_nonlinear_input_claims(experiment)
    return claims


def build_report_tables(experiment: Experiment, data: StudyData) -> dict[str, pd.DataFrame]:
    published = pd.concat({"published": PUBLISHED_TABLE}, names=["training"])
    tables = {
        "peaks": pd.concat([published, experiment.table]).reset_index(),
        "strengths": _tabulate_grid(experiment),
        "accuracy": _tabulate_accuracy(experiment),
    }
    if data.synthetic:
        tables["baselines"] = _tabulate_baselines(experiment)
    return tables


def _tabulate_baselines(experiment: Experiment) -> pd.DataFrame:
    """Compare the stand-in with the published figures on which it was calibrated."""
    correlations = experiment.models[neutralized.PLAIN].prototype()["correlation"].abs()
    relative_correlation = correlations["x7"] / correlations.drop("x7").mean()
    logistic_accuracy = format_values(experiment.plain_results["logistic_accuracy"])
    rows = [
        ("Accuracy of a linear model", "0.783, at the first peak", f"{logistic_accuracy} by logistic regression"),
        ("Attainable accuracy", "at least 0.959", "0.97 by the Bayes classifier, by construction"),
        (
            "No. 7's correlation, over the others' mean",
            "about 0.1, by inference",
            f"{relative_correlation:.2f} on the first seed",
        ),
    ]
    return pd.DataFrame(rows, columns=["Baseline", "Published", "Stand-in"])


def _tabulate_grid(experiment: Experiment) -> pd.DataFrame:
    """Tabulate the test accuracy for β by γ, beside the measures that select the headline γ."""
    grid = experiment.grid
    table = neutralized.compute_remaining_fractions(grid).map("{:.0%}".format)
    table["premise_met"] = neutralized.evaluate_premise(grid)
    accuracy = grid.groupby(["gamma_diachronic", "beta"])["test_accuracy"].agg(format_values).unstack()
    table = table.join(accuracy.rename(columns=format_beta))
    table["plain"] = format_values(grid.loc[grid["gamma_diachronic"] == 0, "test_accuracy"])
    labels = {gamma: f"{gamma:g}" for gamma in table.index}
    labels[experiment.rule.gamma_diachronic] += " (headline)"
    return table.rename(index=labels).reset_index(names="γ")


def _tabulate_accuracy(experiment: Experiment) -> pd.DataFrame:
    """Tabulate each method's test accuracy and collapse over all seeds."""
    results_by_method = {
        format_beta(experiment.rule.beta): experiment.get_results(experiment.rule.beta),
        format_beta(0): experiment.get_results(0),
        PLAIN_TRAINING: experiment.plain_results,
        TUNED_WEIGHT_DECAY: experiment.weight_decay_results,
    }
    rows = [
        {
            "training": method,
            "test_accuracy": format_values(results["test_accuracy"]),
            "median_optimal_step": f"{results['optimal_step'].median():,.0f}",
            "collapsed_steps": f"{1 - results['share_alive'].mean():.0%}",
        }
        for method, results in results_by_method.items()
    ]
    return pd.DataFrame(rows)


def _build_reduction_claims(experiment: Experiment) -> list[Claim]:
    plain = experiment.plain_results
    synchronic = experiment.get_results(0)
    neutral = experiment.get_results(experiment.rule.beta)
    claims = []
    for quantity in ("potentiality", "entropy"):
        measure = f"Mean {quantity} over all steps and layers"
        claims += [
            Claim(
                f"Synchronic reduction (β = 0) lowers the {quantity}.",
                published=_SHOWN_AS_CURVE,
                measure=f"{measure}. This is the premise",
                values=synchronic[quantity],
                side="below",
                controls={PLAIN_TRAINING: plain[quantity]},
            ),
            Claim(
                f"Neutralization weakens the fall in {quantity}.",
                published=_SHOWN_AS_CURVE,
                measure=measure,
                values=neutral[quantity],
                side="above",
                controls={format_beta(0): synchronic[quantity]},
                plain_values=plain[quantity],
            ),
        ]
    return [
        *claims,
        Claim(
            "Neutralization gives simpler weights than plain training.",
            published="stated without figures",
            measure="Potentiality at the optimal step",
            values=neutral["optimal_potentiality"],
            side="below",
            controls={PLAIN_TRAINING: plain["optimal_potentiality"]},
        ),
        Claim(
            "Neutralization makes the network more linear than plain training.",
            published="“simpler and linear connection weights”",
            measure="Fidelity at the optimal step: the fraction of the output's variance that the prototype reproduces",
            values=neutral["fidelity"],
            side="above",
            controls={PLAIN_TRAINING: plain["fidelity"]},
        ),
    ]


def _build_accuracy_claims(experiment: Experiment, data: StudyData) -> list[Claim]:
    plain = experiment.plain_results["test_accuracy"]
    weight_decay = experiment.weight_decay_results["test_accuracy"]
    synchronic = experiment.get_results(0)["test_accuracy"]
    neutral = experiment.get_results(experiment.rule.beta)["test_accuracy"]
    measure = "Test accuracy at the optimal step"

    def compare_accuracy(rival: str, published: str, control_name: str, control: pd.Series) -> Claim:
        return Claim(
            f"Neutralization generalizes better than {rival}.",
            published=published,
            measure=measure,
            values=neutral,
            side="above",
            controls={control_name: control},
            plain_values=None if control is plain else plain,
            test_ratio=data.test_ratio,
        )

    return [
        Claim(
            "Synchronic reduction alone is too strong: it costs accuracy.",
            published="“modest generalization”",
            measure=measure,
            values=synchronic,
            side="below",
            controls={PLAIN_TRAINING: plain},
            test_ratio=data.test_ratio,
        ),
        compare_accuracy("synchronic reduction", "0.959, against a “modest” figure", format_beta(0), synchronic),
        compare_accuracy(PLAIN_TRAINING, "0.959, with no such control", PLAIN_TRAINING, plain),
        compare_accuracy(TUNED_WEIGHT_DECAY, "0.959, with no such control", TUNED_WEIGHT_DECAY, weight_decay),
    ]


def _build_prototype_claims(experiment: Experiment) -> list[Claim]:
    """The slides attribute closeness to the prototype to the rule, so those claims have plain training as a control."""
    plain = experiment.plain_results
    synchronic = experiment.get_results(0)
    neutral = experiment.get_results(experiment.rule.beta)
    return [
        Claim(
            "The network has not collapsed by the step of the slides' third peak.",
            published="accuracy 0.939 at step 717",
            measure=f"Whether the output depends on the inputs after {LAST_PEAK_STEP_FRACTION:.1%} of the steps",
            values=neutral["nonconstant_at_last_peak"],
            side="above",
            controls={"half the seeds": 0.5},
            plain_values=plain["nonconstant_at_last_peak"],
        ),
        Claim(
            "β = 0 has one wide early plateau of ratio potentiality.",
            published=_SHOWN_AS_CURVE,
            measure=f"Longest run at {MIN_PLATEAU_RATIO} or more in the first third, as a fraction of all steps",
            values=synchronic["plateau"],
            side="above",
            controls={"the minimum width": MIN_WIDTH_FRACTION, PLAIN_TRAINING: plain["plateau"]},
        ),
        Claim(
            "The prototype is detected early, before the optimal step.",
            published="step 159 against step 314",
            measure="Whether a peak precedes the optimal step",
            values=(neutral["early_peaks"] > 0).astype(float),
            side="above",
            controls={"half the seeds": 0.5, PLAIN_TRAINING: (plain["early_peaks"] > 0).astype(float)},
        ),
        Claim(
            "The prototype returns: ratio potentiality peaks three times.",
            published="at steps 159, 440 and 717",
            measure="Number of peaks",
            values=neutral["peaks"],
            side="above",
            controls={"one peak fewer": 2, PLAIN_TRAINING: plain["peaks"]},
        ),
        Claim(
            "At its closest, the network all but equals the supposed prototype.",
            published="divergence 0.011 to 0.014",
            measure="Minimum of the smoothed divergence",
            values=neutral["least_divergence"],
            side="below",
            controls={"twice the published figure": 0.024, PLAIN_TRAINING: plain["least_divergence"]},
        ),
        Claim(
            "Neutralization keeps the network close to the prototype throughout.",
            published="“for the entire learning”",
            measure="Mean ratio potentiality over all steps",
            values=neutral["ratio_potentiality"],
            side="above",
            controls={PLAIN_TRAINING: plain["ratio_potentiality"]},
        ),
        Claim(
            "Closeness to the prototype goes with better generalization.",
            published="stated; the best step has the lowest ratio",
            measure="Rank correlation of ratio potentiality with validation loss, over the steps",
            values=neutral["ratio_with_loss"],
            side="below",
            controls={"no relation": 0, PLAIN_TRAINING: plain["ratio_with_loss"]},
        ),
    ]


def _build_nonlinear_input_claims(experiment: Experiment) -> list[Claim]:
    plain = experiment.plain_results
    neutral = experiment.get_results(experiment.rule.beta)
    lead_measure = "Its individual ratio minus the highest other one, over the largest"
    other_importances = ["x5_importance", "x6_importance"]
    caveat = "The stand-in's design favours this"
    return [
        Claim(
            "At the optimal step, No. 7 has the highest individual ratio.",
            published="No. 7 alone is high",
            measure=f"{lead_measure}. {caveat}",
            values=neutral["x7_lead"],
            side="above",
            controls={"a tie": 0},
            plain_values=plain["x7_lead"],
        ),
        Claim(
            "No. 7 stands out more than under plain training.",
            published="implied, with no control",
            measure=lead_measure,
            values=neutral["x7_lead"],
            side="above",
            controls={PLAIN_TRAINING: plain["x7_lead"]},
        ),
        Claim(
            "Only one non-linear input, No. 7, improves generalization.",
            published="stated without figures",
            measure=f"Test accuracy lost by permuting No. 5 or No. 6, whichever loses more. {caveat}",
            values=neutral[other_importances].max(axis=1),
            side="below",
            controls={"a tenth of No. 7's": neutral["x7_importance"] / 10},
            plain_values=plain[other_importances].max(axis=1),
        ),
    ]
