import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from potentia import InputError
from potentia.families import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")


@pytest.mark.parametrize("family", FAMILIES)
def test_reasons_lists_largest_contributions_with_input_values(family, get_model, new_data):
    model = get_model(family)
    X = new_data.X[100:130]
    contributions = model.explain(X).drop(columns="baseline")
    reasons = model.reasons(X, top=3)
    assert reasons.index.equals(X.index)
    for row, row_reasons in reasons.iterrows():
        expected_names = contributions.loc[row].abs().nlargest(3).index
        for rank, name in enumerate(expected_names, start=1):
            assert row_reasons[f"reason_{rank}"] == name
            assert row_reasons[f"contribution_{rank}"] == contributions.loc[row, name]
            value = row_reasons[f"value_{rank}"]
            assert value == X.loc[row, name] or pd.isna([value, X.loc[row, name]]).all()


@pytest.mark.parametrize(("family", "link_function"), [("poisson", np.log), ("survival", np.asarray)])
def test_explain_sums_to_linear_predictor(family, link_function, get_model, new_data):
    model = get_model(family)
    X = new_data.X[:50]
    assert_allclose(model.explain(X).sum(axis=1), link_function(model.predict(X)), atol=1e-9)


def test_reasons_shows_original_label_of_pooled_level(get_model, training_data):
    is_pooled = training_data.X["town"].str.startswith("hamlet", na=False)
    X = training_data.X[is_pooled][:1]
    [reasons] = get_model("gamma").reasons(X, top=99).to_dict("records")
    value_by_input = {reasons[f"reason_{rank}"]: reasons[f"value_{rank}"] for rank in range(1, 7)}
    assert value_by_input["town"] == X["town"].item()
    assert value_by_input["joined"] == X["joined"].item()
    assert "reason_7" not in reasons


@pytest.mark.parametrize(("direction", "sign"), [("up", 1), ("down", -1)])
def test_reasons_omits_contributions_of_opposite_direction(direction, sign, get_model, new_data):
    model = get_model("binomial")
    X = new_data.X[:50]
    contributions = model.reasons(X, top=6, direction=direction).filter(like="contribution")
    expected = (sign * model.explain(X)[X.columns]).clip(lower=0).sum(axis=1)
    assert_allclose(sign * contributions.sum(axis=1), expected)
    assert contributions.isna().any(axis=None)


@pytest.mark.parametrize(("parameter", "value"), [("top", 0), ("direction", "left"), ("outcome", "other")])
def test_reasons_rejects_invalid_argument(parameter, value, get_model, new_data):
    with pytest.raises(InputError, match=parameter):
        get_model("binomial").reasons(new_data.X[:5], **{parameter: value})
