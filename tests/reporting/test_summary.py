import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len

from potentia import PotentialityClassifier, PotentialityRegressor
from potentia.diagnostics.records import make_note, make_warning
from potentia.errors import InputError


def flatten_summary(model):
    """Return the model's summary on one line, with single spaces."""
    return " ".join(model.summary().split())


def replace_findings(model, **changes):
    """Return a copy of `model` whose findings have the fields `changes`."""
    modified_model = type(model)()
    modified_model.fitted_ = replace(model.fitted_, findings=replace(model.fitted_.findings, **changes))
    return modified_model


def test_summary_describes_target_and_sample(clinic_model, price_model):
    assert "the probability of cured = yes (against no) from 5 inputs, on 2,000 rows" in flatten_summary(clinic_model)
    assert "the mean price from 5 inputs, on 1,200 rows in 600 clusters" in flatten_summary(price_model)


def test_summary_reports_simulated_effects(clinic_model):
    text = flatten_summary(clinic_model)
    assert "dose: higher values are associated with a higher probability of “yes”" in text
    assert abs(float(re.search(r"age: [^:]* rises to a peak near (\d+) and then falls", text)[1]) - 50) <= 7
    assert re.search(r"ward: [^:]* a lower probability of “yes”: -[\d.]+ percentage points for C vs A", text)
    assert re.search(r"smoker: [^:]* a lower probability of “yes”: -[\d.]+ percentage points for 0 vs 1", text)
    assert "noise" not in text.partition("Scores on")[0]
    assert "do not show causes" in text
    assert "better than logistic regression" in text


def test_summary_reports_dates_interactions_and_sets(price_model):
    text = flatten_summary(price_model)
    assert re.search(
        r"sold: non-monotonic\. The mean price falls to a minimum near 2021-\d\d-\d\d and then rises", text
    )
    assert re.search(r"(a × b|b × a)[^:]*: [^:]*depends on the value of the other", text)
    assert re.search(r"area(_again)? and area(_again)? \(set A\): they are jointly significant", text)


def test_summary_lists_inputs_of_significant_set_as_significant(price_model):
    assert re.search(
        r"^area\b.*: significant in set A", price_model.summary().partition("Not significant")[0], re.MULTILINE
    )


def test_summary_table_matches_effects(clinic_model):
    dose = clinic_model.effects().set_index("input").loc["dose"]
    table_text = flatten_summary(clinic_model).partition("dose: positive")[2]
    printed_values = [float(number) for number in re.findall(r"[+-]\d+\.\d+", table_text)]
    expected = 100 * dose[["effect", "ci_low", "ci_high", "regression"]].astype(float)
    np.testing.assert_allclose(printed_values[:4], expected, atol=0.051)


def test_summary_lists_largest_collective_weight_first(clinic_model):
    weights = clinic_model.prototype()["weight"]
    name = weights.abs().idxmax()
    assert f"weights of the networks {name} {weights[name]:+.2f} " in flatten_summary(clinic_model)


def test_summary_pattern_has_direction_of_contrast(clinic_model):
    assert clinic_model.inputs().loc["smoker", "pattern"] == "raises"
    assert "smoker: negative 0 vs 1 -" in flatten_summary(clinic_model)


def test_summary_states_no_direction_beside_interval_that_includes_zero(clinic_model):
    effect_table = clinic_model.fitted_.findings.effect_table
    text = flatten_summary(replace_findings(clinic_model, effect_table=effect_table.assign(std_error=1.0)))
    assert "dose: significant in the joint test of all its terms, but not in this estimate alone" in text
    assert not re.search("higher|lower", text)


def test_summary_states_lack_of_skill_after_findings(null_model):
    text = flatten_summary(null_model)
    assert text.index("no single input") < text.index("significantly on a constant")


def test_summary_has_warnings_before_findings_and_notes_after(clinic_model):
    assert "Warnings" not in replace_findings(clinic_model, diagnostics=()).summary()
    diagnostics = (make_warning("few_groups", groups=9),) * 2 + (make_note("sampled_rows", rows=5, of=7),)
    before_findings, after_findings = flatten_summary(replace_findings(clinic_model, diagnostics=diagnostics)).split(
        "Findings"
    )
    assert (before_findings.count("only 9 clusters"), after_findings.count("only 9 clusters")) == (1, 0)
    assert (before_findings.count("5 of the 7"), after_findings.count("5 of the 7")) == (0, 1)


def test_summary_shows_column_warning_once(fit_without_warnings):
    x = np.random.default_rng(0).normal(size=200)
    X = pd.DataFrame({"dose": ["oops", *map(str, x[1:].round(2))]})
    model = fit_without_warnings(PotentialityRegressor, X, x, n_estimators=5, max_iter=2)
    assert flatten_summary(model).partition("Findings")[0].count("counted as missing") == 1


def test_summary_reports_preprocessing(clinic_model, clinic_data):
    assert f"noise: {clinic_data[0]['noise'].isna().sum()} missing cells" in flatten_summary(clinic_model)
    assert "site: Excluded" in flatten_summary(clinic_model)


def test_summary_omits_missing_intervals(clinic_model):
    findings = clinic_model.fitted_.findings
    model = replace_findings(
        clinic_model,
        effect_table=findings.effect_table.assign(std_error=np.nan, regression_std_error=np.nan),
        input_table=findings.input_table.assign(p_value=np.nan, q_value=np.nan),
    )
    assert "\nNot tested\n" in model.summary()
    assert "support no test" in flatten_summary(model)
    assert "nan" not in flatten_summary(model).lower()
    assert not re.search(r"\d to [+-]", flatten_summary(model).partition("Adjusted differences")[2])


@pytest.mark.parametrize("fixture_name", ["clinic_model", "price_model", "special_name_model", "null_model"])
def test_summary_fits_80_columns_without_control_characters(fixture_name, request):
    lines = request.getfixturevalue(fixture_name).summary().split("\n")
    assert max(map(cell_len, lines)) <= 80
    assert all(line.isprintable() and line == line.rstrip() for line in lines)


def test_summary_aligns_columns_with_wide_characters(special_name_model):
    text = special_name_model.summary()
    assert r"red\x1b[31m\nline" in text
    headings = [line for line in text.splitlines() if line.startswith("Input ")]
    rows = [line for line in text.splitlines() if line.startswith("  [bold]高い ")]
    assert len(rows) == 3
    assert list(map(cell_len, rows)) == list(map(cell_len, headings))


@pytest.mark.parametrize("fixture_name", ["clinic_model", "price_model"])
def test_summary_is_encodable_in_cp1252(fixture_name, request):
    text = request.getfixturevalue(fixture_name).summary()
    assert text.encode("cp1252").decode("cp1252") == text


def test_summary_repr_equals_str(clinic_model):
    summary = clinic_model.summary()
    assert isinstance(summary, str)
    assert repr(summary) == str(summary)


def test_summary_truncates_long_table_and_counts_omitted_rows(fit_without_warnings):
    generator = np.random.default_rng(0)
    X = (
        pd.DataFrame(generator.normal(size=(900, 70)))
        .add_prefix("x")
        .assign(town=generator.integers(0, 25, 900).astype(str))
    )
    X["town"] = "t" + X["town"]
    y = X["x69"] + 3 * (X["town"] == "t7") + generator.normal(size=900) / 3
    text = fit_without_warnings(PotentialityRegressor, X, y, n_estimators=5).summary()
    assert len(re.findall(r"^(x\d+[,:]|town:|  t\d+ )", text, re.MULTILINE)) <= 64
    assert re.search(r"^x69(,|: positive\n ) per 1 +\+1\.0", text, re.MULTILINE)
    assert re.search(r"^  t7 ", text, re.MULTILINE)
    assert "(19 more levels)" in text
    printed_input_count = len(re.findall(r"^(x\d+[,:]|town:)", text, re.MULTILINE))
    assert f"{71 - printed_input_count} more inputs" in text


def test_summary_without_findings_suggests_interpret(clinic_data, fit_without_warnings):
    model = fit_without_warnings(PotentialityClassifier, *clinic_data, interpret=False, n_estimators=1, max_iter=2)
    with pytest.raises(InputError, match="interpret=True"):
        model.summary()
    assert "interpret=True" in model._repr_mimebundle_()["text/html"]
