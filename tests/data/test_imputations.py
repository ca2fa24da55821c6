"""Stacked imputations."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from potentia import InputError, PotentialitySurvival
from potentia.data.fingerprint import compute_fingerprint
from potentia.data.sample import prepare_sample

ROW_COUNT = 60
INPUT_NAMES = ["x", "z", "site"]


def make_stack(*, has_original=False):
    """Return three imputations of the first 15 cells of x, site and y."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(ROW_COUNT, 3)), columns=["x", "z", "y"])
    table["site"] = ["a", "b"] * 29 + ["rare"] * 2
    table["weight"] = rng.integers(0, 5, ROW_COUNT) / 2
    table.loc[:14, ["x", "y", "site"]] = np.nan
    tables = [table.assign(imp=0)] * has_original
    for number in (1, 2, 3):
        draws = pd.DataFrame({"x": rng.normal(0, number**2, 15), "y": rng.normal(size=15)})
        tables.append(table.fillna(draws.assign(site=rng.choice(["a", "b"], 15))).assign(imp=number))
    return pd.concat(tables, ignore_index=True)


def prepare_stack(stack, **options):
    return prepare_sample(stack[INPUT_NAMES], stack["y"], classify=False, imputation=stack["imp"], **options)


@pytest.mark.parametrize("has_original", [False, True])
@pytest.mark.parametrize("is_interleaved", [False, True])
def test_each_imputation_is_a_sample_with_same_schema(has_original, is_interleaved):
    stack = make_stack(has_original=has_original)
    if is_interleaved:
        stack = stack.iloc[np.argsort(stack.index % ROW_COUNT, kind="stable")]
    first = prepare_stack(stack, sample_weight=stack["weight"])
    assert len(first.other_imputations) == 2
    assert ("original_before_imputation" in [note.kind for note in first.diagnostics]) == has_original
    for number, sample in enumerate((first, *first.other_imputations), 1):
        expected = stack[(stack["imp"] == number) & (stack["weight"] > 0)]
        np.testing.assert_array_equal(sample.columns[0], expected["x"])
        np.testing.assert_array_equal(sample.y, expected["y"])
        np.testing.assert_array_equal(sample.columns[2] == 0, expected["site"] == "a")
        assert sample.schema is first.schema
        assert sample.design is first.design
        assert first.schema.columns[0].low <= expected["x"].min()
        assert first.schema.columns[0].high >= expected["x"].max()


def test_complete_imputation_zero_is_kept():
    stack = pl.DataFrame(make_stack().eval("imp = imp - 1").to_dict("list"))
    assert len(prepare_stack(stack).other_imputations) == 2


def test_stacking_does_not_make_rare_level_frequent():
    assert prepare_stack(make_stack()).schema.columns[2].levels == ("a", "b", "(other)")


def test_fingerprint_depends_on_later_imputations():
    stack = make_stack()
    expected = compute_fingerprint(prepare_stack(stack))
    stack.loc[120, "x"] += 0.5
    assert compute_fingerprint(prepare_stack(stack)) != expected


def test_unequal_lengths_are_rejected():
    with pytest.raises(InputError, match="Imputation '3' has 59 rows, but imputation '1' has 60, so row 59 "):
        prepare_stack(make_stack().iloc[:-1])


def test_argument_that_differs_is_rejected():
    stack = make_stack()
    stack.loc[67, "weight"] = 9
    with pytest.raises(InputError, match=r"`sample_weight` differs between row 7 .* and row 67 .* imputation '2'"):
        prepare_stack(stack, sample_weight=stack["weight"])


def test_two_swapped_rows_are_rejected():
    stack = make_stack()
    stack.loc[[80, 81]] = stack.loc[[81, 80]].to_numpy()
    with pytest.raises(InputError, match=r"not in the same order: 'z' differs between row 20 .* and row 80 "):
        prepare_stack(stack)


def test_shuffled_rows_of_discrete_table_are_rejected():
    stack = make_stack().round()
    prepare_stack(stack)
    with pytest.raises(InputError, match="not in the same order"):
        prepare_stack(stack.sample(frac=1, random_state=0))


def test_imputed_follow_up_is_rejected():
    stack = make_stack()
    y = pd.DataFrame({"time": np.exp(stack["y"]), "event": stack["z"] > 0})
    with pytest.raises(InputError, match="The follow-up in `y` differs between row 0 "):
        PotentialitySurvival().fit(stack[INPUT_NAMES], y, imputation=stack["imp"])
