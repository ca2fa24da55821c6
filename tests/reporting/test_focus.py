"""The summary, report, plots and exported tables of an analysis of one input."""

import re
import warnings

import docx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from rich.cells import cell_len

from potentia import PotentialityRegressor, export, plot
from potentia.errors import InputError


@pytest.fixture(scope="module")
def analysis(clinic_model, clinic_data):
    return clinic_model.analyze(*clinic_data)


@pytest.fixture(scope="module")
def selective_analysis(fit_without_warnings):
    """An analysis without overlap: only rows with a high score are treated. The effect is nonzero only in the north."""
    generator = np.random.default_rng(0)
    row_count = 900
    X = pd.DataFrame(
        {"score": generator.normal(size=row_count), "<b>site": generator.choice(["north", "$south$"], row_count)}
    )
    X["<i>trained"] = (X["score"] > 0.3) & (generator.random(row_count) < 0.5)
    y = X["score"] + 2 * X["<i>trained"] * (X["<b>site"] == "north") + generator.normal(size=row_count) / 2
    y = y.rename("pay")
    return fit_without_warnings(PotentialityRegressor, X, y, n_estimators=5).analyze(X, y)


def collapse_whitespace(text):
    return " ".join(text.split())


def test_focus_summary_matches_effect_and_means(analysis, contains_numbers):
    text = collapse_whitespace(analysis.summary("smoker"))
    effect, ratio = (analysis.effect("smoker", scale=scale).iloc[0] for scale in ("difference", "ratio"))
    columns = ["effect", "ci_low", "ci_high"]
    assert "Answer - smoker, 0 vs 1: the probability of cured = yes is lower: " in text
    assert contains_numbers(text, ": {} percentage points (95% CI {} to {}, p < 0.001)", *100 * effect[columns])
    assert contains_numbers(text, "The risk ratio is {} ({} to {})", *ratio[columns])
    assert contains_numbers(text, " {} (", 100 * analysis.means("smoker")["mean"].iloc[0])


def test_focus_summary_names_covariates_without_their_effects(analysis):
    text = collapse_whitespace(analysis.summary("smoker"))
    assert "Nothing beyond dose, age, ward and noise affects both smoker and cured" in text
    assert "dose" not in text.partition("Balance")[0]


def test_focus_summary_matches_sensitivity(analysis):
    text = collapse_whitespace(analysis.summary("smoker"))
    sensitivity = analysis.sensitivity("smoker").iloc[0]
    assert f"explain {sensitivity.robustness_value:.1%} of the residual variance" in text
    assert f"With {sensitivity.robustness_value_ci:.1%}, the interval" in text
    assert f"{sensitivity.e_value:.2f} (the E-value), or {sensitivity.e_value_ci:.2f}" in text


def test_focus_summary_without_overlap_warns_first_and_gives_no_estimate(selective_analysis):
    with warnings.catch_warnings(action="error"):
        text = collapse_whitespace(selective_analysis.summary("<i>trained"))
    assert text.index("Warnings") < text.index("Answer") < text.index("not estimable in the whole sample (ATE)")
    assert "confounder would" not in text
    assert "After it" not in text


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ward", {"among": "treated", "by": "smoker"}),
        ("dose", {"step": 1, "by": "ward"}),
        ("age", {"values": (30, 50)}),
    ],
)
def test_focus_summary_and_report_render_each_option(analysis, name, options, tmp_path):
    summary = analysis.summary(name, **options)
    assert max(map(cell_len, summary.splitlines())) <= 80
    analysis.report(tmp_path / "focus.html", name, **options)
    page = (tmp_path / "focus.html").read_text("utf-8")
    assert not re.search(r"\bnan\b", summary + page)
    assert all(f"{name}, {contrast}" in page for contrast in analysis.effect(name, **options)["contrast"])


def test_focus_report_orders_sections_and_escapes_names(selective_analysis, tmp_path):
    selective_analysis.report(tmp_path / "focus.html", "<i>trained", among="treated", by="<b>site")
    page = (tmp_path / "focus.html").read_text("utf-8")
    sections = ["answer", "subgroups", "comparability", "assumptions", "columns", "methods"]
    assert re.findall(r'<section id="(\w+)">', page) == sections
    assert re.findall(r'role="img" aria-label="(.*?)"', page) == ["The effects by subgroup", "Overlap", "Balance"]
    assert "the mean difference varies by &lt;b&gt;site (p for interaction &lt; 0.001)" in page
    assert not re.search("<i>trained|<b>site", page)
    assert "doi:10.1111/rssb.12348" in page
    assert "E-value" not in page


def test_exported_effect_table_has_caption_and_sample_sizes(analysis, clinic_data, contains_numbers, tmp_path):
    table = analysis.effect("smoker", by="ward", scale="ratio", level=0.9)
    text = export.effects_markdown(table)
    first_row = table.iloc[0]
    assert text.startswith("Adjusted ratios of the probability of cured = yes, by smoker (0 vs 1), ")
    assert "| Risk ratio (90% CI) | p for interaction |" in text
    assert contains_numbers(text, "| {} ({} to {}) |", *first_row[["effect", "ci_low", "ci_high"]])
    assert re.search(rf"\| Events [ |]+ {(clinic_data[1] == 'yes').sum():,} \|", text)
    export.write_effects(table, tmp_path / "effect.docx")
    names = [row.cells[0].text for row in docx.Document(tmp_path / "effect.docx").tables[0].rows]
    assert names[-6:-2] == ["ward", "A", "B", "C"]
    with pytest.raises(InputError, match="written as it is"):
        export.effects_latex(table, scale="link")


def test_focus_plots_match_analysis(analysis):
    forest_ax, overlap_ax, balance_ax = Figure().subplots(3)
    table = analysis.effect("smoker", by="ward")
    interval_bounds = [segment[:, 0] for segment in plot.subgroups(table, ax=forest_ax).collections[0].get_segments()]
    np.testing.assert_allclose(interval_bounds, 100 * table[["ci_low", "ci_high"]])
    histograms = plot.overlap(analysis, "smoker", ax=overlap_ax).patches[::2]
    assert sum(histogram.get_data().values.sum() for histogram in histograms) == 2000
    before = plot.balance(analysis, "smoker", ax=balance_ax).lines[1].get_xdata()
    np.testing.assert_allclose(sorted(before), sorted(analysis.balance("smoker")["before"].abs()))


def test_focus_summary_does_not_repeat_diagnostic_per_subgroup(fit_without_warnings, clinic_data):
    X = clinic_data[0][["ward", "smoker"]][:400]
    y = clinic_data[0]["dose"][:400]
    X = X.assign(brand=np.where(X["smoker"], X["ward"], "none"))
    analysis = fit_without_warnings(PotentialityRegressor, X, y, n_estimators=5).analyze(X, y)
    text = analysis.summary("smoker", by="ward")
    assert collapse_whitespace(text).count("is not given") == 1
    assert "effective sample size" not in text


def test_focus_summary_reports_exact_balance_as_upper_bound(analysis):
    assert "all are under 0.01" in collapse_whitespace(analysis.summary("smoker"))


def test_export_and_plot_reject_analysis_instead_of_table(analysis, tmp_path):
    for name in ("effect.md", "effect.csv"):
        with pytest.raises(InputError, match="analysis's effect"):
            export.write_effects(analysis, tmp_path / name)
    with pytest.raises(InputError, match="analysis's effect"):
        plot.subgroups(analysis)
