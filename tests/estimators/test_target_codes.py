"""Non-response codes and labels in the target are rejected."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from potentia import InputError, PotentialityClassifier, PotentialityRegressor, PotentialitySurvival, load, read_table
from potentia.data.target_codes import find_missing_codes

TINY_PARAMETERS = {"potentiality": None, "n_estimators": 2, "max_iter": 3, "random_state": 0, "interpret": False}
SCALE = np.resize(np.arange(1, 6), 240)
CODED_SCALE = np.where(np.arange(240) % 24, SCALE, 99)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("answers", "codes"),
    [
        (range(11), [77, 88, 99]),
        (range(11), [-9]),
        (range(11), [-99, 999]),
        (range(1, 6), [9]),
        (range(1, 6), [8]),
        (range(1, 6), [7, 8, 9]),
        (range(1, 6), [-2, -1]),
        (range(1, 8), [9]),
        (range(2), [9]),
        (range(-3, 4), [-99]),
        (range(18, 90), [998, 999]),
        (np.linspace(15, 45, 200), [99.9]),
        (np.geomspace(500, 200_000, 300), [-9, 9_999_999]),
    ],
)
def test_find_missing_codes_finds_codes_beyond_a_gap(answers, codes, dtype):
    values = np.repeat([*answers, *codes], 6).astype(dtype)
    assert find_missing_codes(values, np.ones(len(values))) == pytest.approx(codes)


def test_find_missing_codes_finds_a_single_code_beyond_a_scale():
    assert find_missing_codes(np.append(SCALE, 99), np.ones(241)) == [99]


@pytest.mark.parametrize("answers", [range(10), range(100), range(-9, 4), [-2, -1, 1, 2], [3, 4, 5, 6, 8], [-1, 1]])
def test_find_missing_codes_accepts_real_scales(answers):
    values = np.repeat(answers, 30)
    assert find_missing_codes(values, np.ones(len(values))) == []


def test_find_missing_codes_seldom_rejects_skewed_counts():
    generator = np.random.default_rng(0)
    rejected_count = 0
    for _ in range(1000):
        means = generator.choice([0.5, 1, 3, 10]) * generator.gamma(1, size=generator.choice([50, 300, 2000]))
        rejected_count += bool(find_missing_codes(generator.poisson(means), np.ones(len(means))))
    assert rejected_count <= 2


@pytest.mark.parametrize(
    "model",
    [
        *(
            PotentialityRegressor(family=family, **TINY_PARAMETERS)
            for family in ("auto", "poisson", "gamma", "tweedie")
        ),
        *(PotentialityClassifier(family=family, **TINY_PARAMETERS) for family in ("auto", "ordinal")),
        PotentialitySurvival(**TINY_PARAMETERS),
    ],
)
@pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")
def test_fit_rejects_codes_unless_check_target_codes_is_false(X, model):
    y = CODED_SCALE
    if isinstance(model, PotentialitySurvival):
        y = np.column_stack([y, np.arange(240) % 7 > 0])
    with pytest.raises(InputError, match=r"has '99'.*--missing-value.*missing_values.*check_target_codes=False"):
        model.fit(X, y)
    model.set_params(check_target_codes=False).fit(X, y)
    assert not model.validate(X, y).scores().empty


@pytest.mark.parametrize("label", ["Don't know", "Refused", "DK/NA", "No answer", "Can’t choose"])
def test_ordinal_fit_rejects_a_non_response_at_the_end_of_the_scale(X, label):
    y = pd.Categorical.from_codes(SCALE - 1, ["never", "rarely", "often", "always", label], ordered=True)
    with pytest.raises(InputError, match=f"{label}.*--missing-value"):
        PotentialityClassifier(family="ordinal", **TINY_PARAMETERS).fit(X, y)
    assert label in PotentialityClassifier(**TINY_PARAMETERS).fit(X, y).classes_


@pytest.mark.parametrize(
    "labels",
    [
        ["no", "probably not", "not sure", "probably", "yes"],
        ["--", "-", "0", "+", "++"],
        ["No response", "minimal", "partial", "good", "complete"],
    ],
)
def test_ordinal_fit_accepts_real_answers_that_resemble_non_responses(X, labels):
    y = pd.Categorical.from_codes(SCALE - 1, labels, ordered=True)
    assert PotentialityClassifier(family="ordinal", **TINY_PARAMETERS).fit(X, y).classes_.tolist() == labels


def test_ordinal_fit_rejects_a_labelled_code_in_any_language(X, tmp_path):
    labels = {1: "nie", 2: "selten", 3: "manchmal", 4: "oft", 5: "immer", 99: "verweigert"}
    pyreadstat.write_sav(X.assign(y=CODED_SCALE), tmp_path / "survey.sav", variable_value_labels={"y": labels})
    table = read_table(tmp_path / "survey.sav")
    with pytest.raises(InputError, match="'y=verweigert'"):
        PotentialityClassifier(family="ordinal", **TINY_PARAMETERS).fit(table.drop(columns="y"), table["y"])


def test_validate_rejects_declared_and_undeclared_codes(X, tmp_path):
    X.assign(y=SCALE).to_csv(tmp_path / "survey.csv", index=False)
    table = read_table(tmp_path / "survey.csv", missing_values={"y": [0]})
    PotentialityRegressor(**TINY_PARAMETERS).fit(X, table["y"]).save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    with pytest.raises(InputError, match=r"declared missing for the fit .* in 48 rows"):
        model.validate(X, SCALE - 1)
    with pytest.raises(InputError, match="has '99'"):
        model.validate(X, CODED_SCALE)


@pytest.mark.parametrize(
    ("outer_values", "expected"),
    [
        ([70, *[99] * 9], [99]),
        ([100, *[99] * 9], [99]),
        ([94, 98, 99] * 5, [98, 99]),
        ([-11, -9] * 5, [-9]),
        (list(range(80, 101)) * 2, []),
    ],
)
def test_find_missing_codes_is_not_masked_by_other_outer_values(outer_values, expected):
    values = np.array([*range(11)] * 20 + outer_values, float)
    assert find_missing_codes(values, np.ones(len(values))) == expected
