"""One decision on estimability governs every table and test."""

import numpy as np
import pandas as pd
import pytest
from inference.helpers import compute_known_findings, draw_gaussian, draw_inputs, fit_model, get_unit_effects


@pytest.fixture(scope="module")
def inputs():
    return draw_inputs(np.random.default_rng(0), 300, "ab").assign(t=np.arange(300) % 2)


def test_status_names_the_reason_for_each_missing_estimate(inputs):
    groups = np.arange(300) // 10
    X = inputs.assign(copy=inputs.b, same=1.0, site=np.where(groups < 2, "q", "p"))
    findings = compute_known_findings(X, draw_gaussian(np.random.default_rng(1), X.a), groups=groups)
    effects = get_unit_effects(findings)
    expected = {
        "a": "ok",
        "b": "collinear",
        "t": "ok",
        "copy": "collinear",
        "same": "excluded",
        "site": "too few clusters",
    }
    assert effects.status.to_dict() == expected
    assert list(effects.index[effects.effect.notna()]) == ["a", "t", "site"]
    assert list(effects.index[effects.std_error.notna()]) == ["a", "t"]


@pytest.mark.parametrize("family", ["auto", "poisson", "survival"])
def test_too_few_events_give_no_interval_and_no_test(inputs, family):
    y = (np.arange(300) < 4) * 1
    if family == "survival":
        y = pd.DataFrame({"time": 1 + np.arange(300) % 50, "event": y})
    findings = compute_known_findings(inputs, y, family=family)
    for scale in ("response", "link"):
        assert (get_unit_effects(findings, scale).status == "too few events").all()
    assert findings.get_inputs().p_value.isna().all()


def test_joint_test_and_modifiers_follow_the_guard_for_rare_classes(inputs):
    y = (inputs.a.rank() <= 4) * 1
    analysis = fit_model(inputs, y, interpret=False).analyze(inputs, y)
    assert np.isnan(analysis.test(["a", "b"]))
    assert analysis.modifiers("t").p_value.isna().all()
    assert analysis.effect("t").status[0] == "too few events"
