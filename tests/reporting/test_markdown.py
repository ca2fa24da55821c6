import pytest
from markdown_it import MarkdownIt

from potentia import export
from potentia.reporting.tables import markdown


def test_effects_markdown_has_percentage_points_and_odds_ratios(clinic_model, contains_numbers):
    dose = 100 * clinic_model.effects().set_index("input").loc["dose", ["effect", "ci_low", "ci_high"]]
    assert contains_numbers(export.effects_markdown(clinic_model), "| {} ({} to {}) |", *dose)
    dose = clinic_model.effects(level=0.9, scale="link").set_index("input").loc["dose"]
    text = export.effects_markdown(clinic_model, level=0.9, scale="link")
    assert "| Odds ratio (90% CI) | p |" in text
    assert contains_numbers(text, "| {} ({} to {}) |", *dose[["odds_ratio", "odds_ratio_low", "odds_ratio_high"]])


@pytest.mark.parametrize("name", ["<b>x</b>", "a|b", "*a* _b_ a_b __c__", "[a](b)", "`a` ~~b~~", "a\\|b", "&amp;"])
def test_escape_markdown_round_trips_through_parser(name):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(f"| {markdown.escape_markdown(name)} |\n|---|")
    (cell,) = (token for token in tokens if token.type == "inline")
    assert [(child.type, child.content) for child in cell.children] == [("text", name)]
