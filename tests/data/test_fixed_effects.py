"""Declared and default fixed effects."""

import numpy as np
import pandas as pd
import pytest

from potentia import InputError, limits
from potentia.data.sample import prepare_sample

UNIT = np.arange(240) // 8


def prepare_panel(columns, **options):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=240), **columns})
    return prepare_sample(X, rng.normal(size=240), classify=False, **options)


def get_original_levels(sample, column):
    return pd.factorize(sample.unpooled_codes.get(column, sample.columns[column]))[0]


@pytest.mark.parametrize(
    "values",
    [UNIT * 7, UNIT / 4, pd.Timestamp("2020") + pd.to_timedelta(UNIT, "D"), [f"{unit:03}" for unit in UNIT]],
    ids=["integer", "float", "date", "digits"],
)
def test_fixed_effect_of_any_dtype_is_category(values):
    sample = prepare_panel({"unit": values}, fixed_effects=["unit"])
    assert sample.fixed_effects == (1,)
    assert sample.schema.columns[1].kind == "category"
    np.testing.assert_array_equal(get_original_levels(sample, 1), UNIT)


@pytest.mark.parametrize(
    ("values", "expected_kind"),
    [
        (np.arange(240) // 2, "identifier"),
        (np.r_[np.arange(200), [200] * 40], "identifier"),
        (np.r_[np.arange(20) // 2, np.arange(220) // 20 + 10], "category"),
    ],
)
def test_rare_levels_of_fixed_effect_are_recoverable(values, expected_kind):
    sample = prepare_panel({"set": values}, fixed_effects="set")
    assert sample.schema.columns[1].kind == expected_kind
    assert sample.count_levels(1) == len(set(values))
    np.testing.assert_array_equal(get_original_levels(sample, 1), values)


def test_fixed_effect_above_level_limit_is_absorbed(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LEVELS", 29)
    sample = prepare_panel({"unit": UNIT}, fixed_effects=["unit"])
    assert not sample.schema.columns[1].is_used
    np.testing.assert_array_equal(sample.unpooled_codes[1], UNIT)


@pytest.mark.parametrize(("categorical", "is_used"), [(None, False), (["patient_id"], True)])
def test_identifiers_of_people_are_stored_only_on_request(categorical, is_used):
    sample = prepare_panel({"patient_id": UNIT}, groups=UNIT, categorical=categorical)
    assert sample.fixed_effects == (1,)
    assert bool(sample.schema.columns[1].levels) == is_used


def test_constant_column_is_no_fixed_effect():
    assert prepare_panel({"unit": 1}, fixed_effects=["unit"]).fixed_effects == ()


def test_unknown_fixed_effect_is_rejected():
    with pytest.raises(InputError, match="fixed_effects"):
        prepare_panel({"unit": UNIT}, fixed_effects=["units"])


def test_labels_of_groups_are_fixed_effects_but_measurements_of_groups_are_not():
    columns = {
        "code": UNIT * 3 + 100,
        "name": [f"state {unit}" for unit in UNIT],
        "population": UNIT**2 + 1000,
        "region": [f"region {unit // 10}" for unit in UNIT],
    }
    assert prepare_panel(columns, groups=columns["code"]).fixed_effects == (1, 2)
    assert prepare_panel(columns, groups=columns["code"].astype(str)).fixed_effects == (1, 2)


def test_groups_of_mostly_single_rows_are_no_fixed_effect():
    groups = np.r_[np.arange(220), np.arange(20)]
    assert prepare_panel({"id": groups}, groups=groups).fixed_effects == ()
