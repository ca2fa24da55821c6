"""Property-based tests on seeded random frames with columns of every type."""

import pickle
import random
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, assume, given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from potentia import InputError, JointInformation, Neutralized, load

# pandas warns when it prints a float16 column, which would hide Hypothesis's report of a failure.
pytestmark = pytest.mark.filterwarnings(
    "error", "ignore::potentia.PotentiaWarning", "ignore::RuntimeWarning:pandas.io.formats.format"
)


def limit_examples(count):
    # Shrinking a failure would take minutes of fits.
    return settings(max_examples=count, deadline=None, derandomize=True, database=None, phases=[Phase.generate])


def assign_bins(z, bin_count):
    edges = np.linspace(-1, 1, bin_count + 1)[1:-1] if bin_count > 2 else [0]
    return np.digitize(z, edges)


def to_dates(z):
    return pd.Timestamp("2000-01-01") + pd.to_timedelta((z * 900).round(), "D")


# Each function makes a column from the standard normal values `z`.
COLUMN_FACTORIES = {
    "float": lambda z: z,
    "float16": lambda z: z.astype(np.float16),
    "float32": lambda z: (z * 1e37).astype(np.float32),
    "tiny": lambda z: z * 1e-200,
    "huge": lambda z: z * 1e200,
    "offset": lambda z: z + 1e15,
    "heavy tail": lambda z: np.exp(8 * z),
    "outlier": lambda z: np.where(z == z.max(), 1e300, z),
    "mostly zeros": lambda z: np.maximum(z - 1.5, 0),
    "one nonzero value": lambda z: 1.0 * (z == z.max()),
    "int8": lambda z: np.clip(z * 99, -128, 127).astype(np.int8),
    "uint64": lambda z: np.uint64(2**63) + assign_bins(z, 9).astype(np.uint64) * np.uint64(2**50),
    "nullable integer": lambda z: pd.array(assign_bins(z, 5), "Int64"),
    "arrow float": lambda z: pd.array(z, "double[pyarrow]"),
    "decimal": lambda z: [Decimal(f"{value:.2f}") for value in z],
    "numbers as text": lambda z: [f"{value:.1f}" for value in z],
    "boolean": lambda z: z > 0,
    "nullable boolean": lambda z: pd.array(z > 1, "boolean"),
    "text": lambda z: np.array(["<b>", "=1", "年"])[assign_bins(z, 3)],
    "many levels": lambda z: [f"L{bin_index}" for bin_index in assign_bins(z, 30)],
    "ordered category": lambda z: pd.Categorical(assign_bins(z, 3), [9, 2, 1, 0], ordered=True),
    "intervals": lambda z: pd.cut(z, 4),
    "mixed objects": lambda z: np.array([1, "one", 2.5, True], object)[assign_bins(z, 4)],
    "identifier": lambda z: [f"id-{value.hex()}" for value in z],
    "date": to_dates,
    "date with zone": lambda z: to_dates(z).tz_localize("UTC").tz_convert("Asia/Tokyo"),
    "duration": lambda z: pd.to_timedelta(z, "h"),
    "constant": lambda z: np.full(len(z), 14.62),
}
TARGET_FACTORIES = {
    "number": lambda z: z,
    "skewed": lambda z: np.exp(4 * z),
    "mostly zeros": lambda z: np.maximum(z - 1.5, 0),
    "binary": lambda z: z > 0,
    "rare": lambda z: np.where(z >= np.sort(z)[-2], "yes", "no"),
    "classes": lambda z: assign_bins(z, 4),
    "singleton class": lambda z: np.where(z == z.max(), 2, z > 0),
    "poisson": lambda z: np.floor(np.exp(2 * z)),
    "gamma": lambda z: np.exp(3 * z),
    "tweedie": lambda z: 1e6 * np.maximum(z - 1, 0),
    "ordinal": lambda z: np.round(2 * z).astype(int),
    "survival": lambda z: np.column_stack([np.exp(-z).round(1), np.sin(99 * z) < 0.5]),
}
# The documented rejections of the data that `draw_fit_arguments` can produce.
EXPECTED_ERROR_PREFIXES = (
    "No input can be used",
    "Too few",
    "The target",
    "All rows are in one group",
    "Fewer than 5 rows have over 99% of the total weight",
)


@st.composite
def draw_fit_arguments(draw):
    """Return X, y, the sample weights, the groups and the estimator's parameters."""
    generator = np.random.default_rng(draw(st.integers(0, 999)))
    row_count = draw(st.sampled_from([130, 65, 31, 10]))
    kinds = draw(st.lists(st.sampled_from(list(COLUMN_FACTORIES)), min_size=1, max_size=6, unique=True))
    z = generator.normal(size=(len(kinds) + 1, row_count))
    X = pd.DataFrame({kind: COLUMN_FACTORIES[kind](values) for kind, values in zip(kinds, z[1:], strict=True)})
    for kind in kinds:
        missing_fraction = draw(st.sampled_from([0, 0, 0.2, 0.95]))
        if missing_fraction > 0:
            X[kind] = X[kind].mask(generator.random(row_count) < missing_fraction)
    X.index = generator.integers(row_count, size=row_count)
    target = draw(st.sampled_from(list(TARGET_FACTORIES)))
    target_values = TARGET_FACTORIES[target]((z[0] + z[1]) / 1.4)
    y = pd.DataFrame(target_values, X.index) if target == "survival" else pd.Series(target_values, X.index)
    weights = draw(st.sampled_from([None, generator.integers(3, size=row_count), generator.lognormal(0, 3, row_count)]))
    groups = draw(st.sampled_from([None, np.arange(row_count) // 3, generator.integers(3, size=row_count)]))
    options = {
        "potentiality": draw(st.sampled_from(["auto", None, Neutralized(), JointInformation(steps=2)])),
        "n_estimators": draw(st.sampled_from([3, 1])),
        "n_knots": draw(st.sampled_from(["auto", 0])),
        "random_state": 0,
        "max_iter": 4,
    }
    if target in ("poisson", "gamma", "tweedie", "ordinal"):
        options["family"] = target
    return X, y, weights, groups, options


@seed(0)  # Otherwise any edit of the test changes its examples.
@limit_examples(60)
@given(draw_fit_arguments())
def test_fit_rejects_any_frame_or_gives_finite_results_that_reload(fit_model, tmp_path_factory, arguments):
    X, y, weights, groups, options = arguments
    original_X = X.copy()
    original_y = y.copy()
    original_weights = np.copy(weights)
    original_groups = np.copy(groups)
    try:
        model = fit_model(X, y, weights, groups, **options)
    except InputError as error:
        assert str(error).startswith(EXPECTED_ERROR_PREFIXES)
        return
    predict_method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    predictions = getattr(model, predict_method)(X)
    effects = model.effects()
    inputs = model.inputs()
    prototype = model.prototype()
    history = model.history()
    if not prototype["significant"].any():
        assert history.pop("significant_ratio_potentiality").isna().all()
    results = [predictions, model.explain(X), prototype, history, model.scores()["loss"]]
    for values in (*results, effects["effect"].dropna(), inputs["importance"], model.fidelity_):
        assert np.isfinite(np.asarray(values, float)).all()
    assert not (effects["ci_low"] > effects["ci_high"]).any()
    assert inputs["q_value"].dropna().between(0, 1).all()
    assert sorted(inputs.index) == sorted(X.columns)
    assert not {"nan", "inf", "+nan", "+inf", "-inf"} & set(model.summary().split())

    path = tmp_path_factory.mktemp("model") / "model.npz"
    model.save(path)
    loaded = load(path)
    assert_array_equal(getattr(loaded, predict_method)(X), predictions)
    assert_frame_equal(loaded.effects(), effects, check_exact=True)
    assert loaded.summary() == model.summary()

    assert_frame_equal(X, original_X, check_exact=True)
    assert y.equals(original_y)
    assert_array_equal(weights, original_weights)
    assert_array_equal(groups, original_groups)


@pytest.mark.parametrize("random_state", [None, 0])
def test_fit_does_not_use_global_random_state(fit_model, X, y, random_state):
    def get_global_states():
        return random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002

    before = get_global_states()
    model = fit_model(X, y > 0, random_state=random_state, n_jobs=2)
    model.explain(X)
    model.summary()
    assert get_global_states() == before


def draw_survey(data_seed, class_count):
    """Return X and y. With `class_count` of 0, the target is numeric."""
    generator = np.random.default_rng(data_seed)
    row_count = 300
    X = pd.DataFrame(
        {"linear": generator.normal(size=row_count), "quadratic": generator.integers(-4, 5, row_count) / 2}
    )
    X["level"] = generator.choice(list("abc"), row_count)
    X["noise"] = generator.lognormal(size=row_count)
    y = 2 * X["linear"] + 1.5 * X["quadratic"] ** 2 + 3 * (X["level"] == "b") + generator.normal(size=row_count)
    X.loc[::11, "noise"] = np.nan
    if class_count:
        y = pd.qcut(y, class_count, labels=False)
    return X, y.to_numpy()


def assert_same_findings(model, transformed_model, factor=1.0):
    expected = model.inputs()
    actual = transformed_model.inputs()
    assert (expected["q_value"] < 0.05).sum() >= 3
    for name in ("pattern", "linear"):
        assert actual[name].tolist() == expected[name].tolist()
    assert_allclose(transformed_model.feature_importances_, model.feature_importances_, atol=0.02)
    assert transformed_model.scores()["loss"].to_numpy() / factor == pytest.approx(
        model.scores()["loss"].to_numpy(), rel=0.02
    )


def assert_same_effects(expected, actual):
    """Rounding may differ, so effects agree to within a fraction of their standard errors."""
    assert_array_equal(actual.index, expected.index)
    assert ((actual["effect"] - expected["effect"]).abs() < 0.25 * expected["std_error"]).all()
    assert_allclose(actual["std_error"], expected["std_error"], rtol=0.05)


def get_indexed_effects(model, names=None, steps=None):
    """Return the effects, indexed by input, level and outcome. `names` maps their labels to new ones."""
    table = model.effects(steps=steps)
    for column in ("input", "level", "outcome"):
        table[column] = [(names or {}).get(text, text) for text in table[column]]
    return table.set_index(["input", "level", "outcome"]).sort_index()


@limit_examples(6)
@given(st.integers(0, 999), st.sampled_from([3, 2, 0]), st.permutations(range(3)), st.permutations(range(3)))
def test_findings_are_invariant_to_renaming(fit_model, data_seed, class_count, levels, classes):
    X, y = draw_survey(data_seed, class_count)
    names = {"linear": "z", "quadratic": "y y", "level": "x", "noise": "baseline"}
    names |= {old: f"ward {new}" for old, new in zip("abc", levels, strict=True)}
    names |= {str(old): f"class {new}" for old, new in enumerate(classes)}
    renamed = X.assign(level=X["level"].map(names)).rename(columns=names)
    labels = np.array([names[str(label)] for label in y]) if class_count else y
    positive = names["1"] if class_count == 2 else None
    model = fit_model(X, y)
    transformed_model = fit_model(renamed, labels, positive=positive)
    assert_same_findings(model, transformed_model)
    assert_same_effects(get_indexed_effects(model, names), get_indexed_effects(transformed_model))


FACTORS_AND_ORIGINS = st.tuples(st.sampled_from([1e-12, 0.3048, 1.8, 1e15]), st.sampled_from([0, 32, -1e6]))


@limit_examples(6)
@given(st.integers(0, 999), st.sampled_from([0, 2, 3]), st.lists(FACTORS_AND_ORIGINS, min_size=4, max_size=4))
def test_findings_are_invariant_to_units(fit_model, data_seed, class_count, conversions):
    X, y = draw_survey(data_seed, class_count)
    converted = X.copy()
    steps = {}
    for name, (factor, origin) in zip(["linear", "quadratic", "noise"], conversions, strict=False):
        converted[name] = factor * (X[name] + origin)
        steps[name] = factor
    factor, origin = (1, 0) if class_count else conversions[-1]
    model = fit_model(X, y)
    transformed_model = fit_model(converted, factor * (y + origin))
    assert_same_findings(model, transformed_model, factor)
    expected = get_indexed_effects(model, steps=dict.fromkeys(steps, 1))
    actual = get_indexed_effects(transformed_model, steps=steps)[["effect", "std_error"]] / factor
    assert_same_effects(expected, actual)


@limit_examples(10)
@given(draw_fit_arguments().filter(lambda arguments: not {"float16", "intervals", "mixed objects"} & set(arguments[0])))
def test_polars_and_pandas_frames_give_the_same_model(fit_model, arguments):
    X, y, _, _, options = arguments
    assume(len(y.drop_duplicates()) > 1)  # A constant target is rejected in any frame.
    X = X.drop(columns="ordered category", errors="ignore")
    X = X.assign(position=np.arange(len(X)))  # At least one column must be usable.
    polars_X = pl.from_pandas(X)
    pandas_model = fit_model(X, y.to_numpy(), interpret=False, **options)
    polars_model = fit_model(polars_X, y.to_numpy(), interpret=False, **options)
    assert_allclose(polars_model.explain(polars_X), pandas_model.explain(X), rtol=1e-3, atol=1e-3)
