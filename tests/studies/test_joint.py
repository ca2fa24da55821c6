"""The experiment of the 2016 paper."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from potentia import JointInformation
from potentia.studies import joint, joint_claims, joint_table, protocol

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")

RULE = joint.build_rule({})


@pytest.fixture(scope="module")
def split():
    return protocol.generate_standin_data(joint_table, range(1)).splits[0]


@pytest.fixture(scope="module")
def trial(split):
    return joint.run_trial(RULE, None, split)


def build_claims(trial, split):
    return joint_claims.build_claims(joint.Experiment(RULE, [trial] * 2), protocol.StudyData((split,) * 2))


def compute_test_errors(model, split, step):
    stages = [list(model.staged_predict_proba(split.X_test, member)) for member in range(10)]
    probabilities = np.array(stages)[:, step - 1, :, 1]
    return ((probabilities > 0.5) != split.y_test).mean(axis=1)


def test_run_trial_uses_the_papers_sizes(split, trial):
    assert (len(split.X), len(split.X_test)) == (1000, 340)
    assert split.X.index.intersection(split.X_test.index).empty
    validation_masks = trial.model.held_out_rows(split.X, split.y)
    assert validation_masks.sum(axis=1).tolist() == [300] * 10
    assert len(np.unique(validation_masks, axis=0)) == 10
    assert [layer.shape for layer in trial.model.weights(0)] == [(19, 10), (10, 1)]
    assert_allclose([trial.model.potentiality.r(step) for step in trial.history.index], np.linspace(0, 1, 10))
    assert trial.collinear_pair == ("x16", "x17")
    assert trial.small_sample_errors.between(0.1, 0.3).all()


def test_first_step_equals_plain_training(split, trial):
    plain = protocol.fit_model(protocol.build_estimator("joint", rule=None), split)
    for member in range(10):
        assert_array_equal(trial.model.weights(member, step=1)[0], plain.weights(member)[0])


def test_table_1_uses_the_step_of_lowest_validation_loss(split, trial):
    losses = trial.model.history().groupby("step")["validation_loss"].mean()
    row = trial.table.loc[joint.JOINT]
    assert losses[row["step"]] == losses.min()
    errors = compute_test_errors(trial.model, split, trial.optimal_step)
    assert_allclose(row.filter(like="error").tolist(), [errors.mean(), errors.std(ddof=1), errors.min(), errors.max()])


def test_weight_decay_control_is_the_first_step_with_a_penalty(split, trial):
    model = protocol.fit_model(protocol.build_estimator("joint", RULE), split, weight_decay=trial.weight_decay)
    errors = compute_test_errors(model, split, step=1)
    assert trial.table["error_mean"][joint.WEIGHT_DECAY] == pytest.approx(errors.mean())


def test_information_rises_with_r(trial):
    information = trial.history["information"]
    assert stats.spearmanr(information.index, information).statistic > 0.8
    assert information[10] > 2 * information[1]
    assert trial.high_information_history["information"][10] > information[10] + 0.1


@pytest.mark.parametrize(
    ("phrase", "column", "control"),
    [("vary less", "error_std", joint.BACKPROPAGATION), ("weight decay", "error_mean", joint.WEIGHT_DECAY)],
)
def test_error_claims_compare_the_cells_of_table_1(split, trial, phrase, column, control):
    (claim,) = [claim for claim in build_claims(trial, split) if phrase in claim.statement]
    expected = trial.table[column][joint.JOINT] - trial.table[column][control]
    assert_allclose(claim.compute_interval(claim.deciding_control), expected)
    assert claim.side == "below"


def test_pair_claims_are_not_testable_without_opposite_coefficients(split, trial):
    def get_verdicts(trial):
        return [claim.verdict for claim in build_claims(trial, split) if "pair's weights" in claim.statement]

    positive_logistic = replace(trial.logistic, coefficients=trial.logistic.coefficients.abs())
    assert get_verdicts(trial)[0] == "held"
    assert get_verdicts(replace(trial, logistic=positive_logistic)) == ["not testable"] * 2


def test_test_rows_affect_only_the_errors(split, trial):
    changed_split = replace(split, X_test=split.X_test * -3 + 1, y_test=~split.y_test)
    changed = joint.run_trial(RULE, None, changed_split)
    assert (changed.optimal_step, changed.weight_decay) == (trial.optimal_step, trial.weight_decay)
    pd.testing.assert_frame_equal(changed.model.history(), trial.model.history())
    pd.testing.assert_frame_equal(changed.logistic.coefficients, trial.logistic.coefficients)
    assert (changed.table["error_mean"] != trial.table["error_mean"]).all()


def test_step_applies_equation_9_to_the_first_layer(split):
    estimator = protocol.build_estimator("joint", JointInformation(steps=5), max_iter=1)
    # At this learning rate, only the rule changes the weights.
    model = protocol.fit_model(estimator, split, learning_rate_init=1e-20, n_estimators=1)
    before = model.weights(0, step=2)
    after = model.weights(0, step=3)
    potentiality = (before[0] - before[0].mean()) ** 2
    assert_allclose(after[0], before[0] * (potentiality / potentiality.max()) ** 0.5, rtol=1e-4, atol=1e-8)
    assert_allclose(after[1], before[1])
