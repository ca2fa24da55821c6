from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from potentia.training.config import TrainingConfig
from potentia.training.selection import TrialCache, select_configs

CONFIG = TrainingConfig(
    rule=None,
    hidden_layer_sizes=(4,),
    activation="relu",
    n_knots=0,
    member_count=10,
    validation_fraction=0.2,
    batch_size=64,
    learning_rate=0.01,
    epoch_count=10,
    step_count=4,
    early_stopping=True,
)
DECREASING_LOSSES = (5, 4, 3, 2, 1)
CONVERGED_LOSSES = (5, 1, 1, 1, 1)


def make_member(loss, uniform_loss=None, validation_losses=(), trial=None):
    """Return a stub member with 400 rows. They have equal parts of `uniform_loss`, and the first has the remainder."""
    if uniform_loss is None:
        loss_terms = np.full(400, loss / 400)
    else:
        loss_terms = np.full(400, uniform_loss / 400)
        loss_terms[0] += loss - uniform_loss
    return SimpleNamespace(loss=loss, loss_terms=loss_terms, validation_losses=validation_losses, trial=trial)


def run_selection(
    losses, member_count=10, rows_per_fold=20, reserved_index=None, uniform_loss=None, observation_count=1000
):
    """Return the index of each member's config, and the (config index, fold) pairs that were trained.

    `losses` has one entry per config. Later folds have higher losses.
    """
    configs = [
        replace(
            CONFIG, name=index, member_count=member_count, reserved_member_count=3 if index == reserved_index else 0
        )
        for index in range(len(losses))
    ]
    trained_trials = []

    def run_trials(trials, _):
        pairs = [(config.name, fold) for config, fold in trials]
        trained_trials.extend(pairs)
        return [make_member(losses[index] * (1 + fold), uniform_loss, trial=(index, fold)) for index, fold in pairs]

    cache = TrialCache(run_trials)
    selected_configs = select_configs(cache, configs, rows_per_fold, observation_count)
    selected_indices = [config.name for config in selected_configs]
    members = cache.train_members(selected_configs)
    assert [member.trial for member in members] == list(zip(selected_indices, range(member_count), strict=True))
    assert len(set(trained_trials)) == len(trained_trials)
    return selected_indices, trained_trials


def select_indices(losses, **options):
    selected_indices, _ = run_selection(losses, **options)
    return selected_indices


def test_select_configs_with_one_config_trains_only_its_members():
    assert run_selection([1.0]) == ([0] * 10, [(0, fold) for fold in range(10)])


@pytest.mark.parametrize("member_count", [1, 2, 10])
@pytest.mark.parametrize("losses", [[2, 1, 3], [2e-6, 1e-6, 3e-6], [0.1, 0, 0.1], [np.inf, 1, np.nan], [-1, -2, 1]])
def test_select_configs_gives_all_members_to_much_better_config(losses, member_count):
    assert select_indices(losses, member_count=member_count) == [1] * member_count


def test_select_configs_divides_members_equally_on_tie():
    assert np.bincount(select_indices([1, 5, 1])).tolist() == [5, 0, 5]


def test_select_configs_gives_more_members_to_slightly_better_config():
    worse_count, better_count = np.bincount(select_indices([1.01, 1]), minlength=2)
    assert 0 < worse_count < better_count


def test_select_configs_has_smaller_tolerance_on_large_table():
    assert select_indices([1.01, 1], observation_count=1_000_000) == [1] * 10


def test_select_configs_discounts_difference_with_large_standard_error():
    assert select_indices([1.2, 1]) == [1] * 10
    worse_count, better_count = np.bincount(select_indices([1.2, 1], uniform_loss=0.5))
    assert 0 < worse_count < better_count


def test_select_configs_eliminates_early_and_uses_fewer_folds_on_large_table():
    _, small_table_trials = run_selection([1, 5], rows_per_fold=20)
    _, large_table_trials = run_selection([1, 5], rows_per_fold=100_000)
    assert len(large_table_trials) < len(small_table_trials) < 20


def test_select_configs_keeps_reserved_members_of_eliminated_config():
    assert select_indices([1, 5], reserved_index=1) == [1] * 3 + [0] * 7


def test_select_configs_returns_all_members_if_every_config_diverges():
    assert len(select_indices([np.inf] * 4)) == 10


@pytest.mark.parametrize(
    ("loss_by_epochs", "validation_losses", "max_epochs", "expected_epochs"),
    [
        ({10: 3, 30: 2, 90: 1}, DECREASING_LOSSES, 100, 90),
        ({10: 3, 30: 2}, DECREASING_LOSSES, 89, 30),
        ({10: 1.004, 30: 1}, DECREASING_LOSSES, 100, 30),
        ({10: 1, 30: 2}, DECREASING_LOSSES, 100, 10),
        ({10: 3}, CONVERGED_LOSSES, 100, 10),
        ({10: 3}, DECREASING_LOSSES[:-1], 100, 10),  # The run stopped early.
    ],
)
def test_select_configs_extends_run_only_while_loss_improves(
    loss_by_epochs, validation_losses, max_epochs, expected_epochs
):
    tried_epochs = set()

    def run_trials(trials, _):
        epoch_counts = [trial.config.epoch_count for trial in trials]
        tried_epochs.update(epoch_counts)
        return [make_member(loss_by_epochs[count], validation_losses=validation_losses) for count in epoch_counts]

    selected_configs = select_configs(TrialCache(run_trials), [replace(CONFIG, max_epochs=max_epochs)], 20, 10**7)
    assert {config.epoch_count for config in selected_configs} == {expected_epochs}
    assert tried_epochs == set(loss_by_epochs)


def test_train_members_passes_mean_losses_of_earlier_members():
    losses_by_fold = [[4, 2, 1], [2, 6]]
    reference_losses_by_call = []

    def run_trials(trials, _):
        reference_losses_by_call.append({trial.config.reference_losses for trial in trials})
        return [make_member(1, validation_losses=losses_by_fold[trial.member_index % 2]) for trial in trials]

    cache = TrialCache(run_trials)
    cache.train_on_folds([CONFIG], 2)
    cache.train_members([CONFIG] * 4)
    assert reference_losses_by_call == [{()}, {(3, 4, 3.5)}]


@pytest.mark.parametrize(
    ("losses", "expected_trials", "expected_count"),
    [
        ({None: 1.0, 16: 2.0, 8: 0.1, 4: 0.1}, {None, 16}, None),
        ({None: 3.0, 16: 2.0, 8: 2.0, 4: 0.1}, {None, 16, 8}, 16),
        ({None: 4.0, 16: 3.0, 8: 2.0, 4: 1.0}, {None, 16, 8, 4}, 4),
    ],
)
def test_select_configs_prunes_only_while_loss_improves(losses, expected_trials, expected_count):
    tried_counts = set()

    def run_trials(trials, _):
        tried_counts.update(config.kept_slot_count for config, _ in trials)
        return [make_member(losses[config.kept_slot_count]) for config, _ in trials]

    config = replace(CONFIG, kept_slot_candidates=(16, 8, 4))
    selected_configs = select_configs(TrialCache(run_trials), [config], 20, 1000)
    assert tried_counts == expected_trials
    assert {config.kept_slot_count for config in selected_configs} == {expected_count}
