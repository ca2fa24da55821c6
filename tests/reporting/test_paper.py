import re
import subprocess
import sys

import docx
import pandas as pd
import pytest

from potentia import PotentialityClassifier, export
from potentia.errors import InputError


def parse_markdown_table(text):
    """Return the cells of each row, including the header and the alignment row."""
    lines = [line for line in text.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def parse_number(text):
    return float(text.strip("()").replace("−", "-"))


def get_row(text, label):
    """Return the cells of the first row whose label starts with `label`, by heading."""
    headings, _, *rows = parse_markdown_table(text)
    return next(dict(zip(headings, row, strict=True)) for row in rows if row[0].startswith(label))


def test_model_table_counts_rows_and_clusters(price_model):
    text = export.effects_markdown(price_model)
    assert [get_row(text, label)["Difference (95% CI)"] for label in ("Observations", "Clusters")] == ["1,200", "600"]
    assert "cluster-robust" in text


def test_model_table_marks_nonlinear_and_interacting_inputs(price_model):
    text = export.effects_markdown(price_model, inputs=["sold", "a"])
    assert get_row(text, "sold")["Variable"].endswith("<sup>a</sup>")
    assert "<sup>a</sup> The association is significantly nonlinear" in text
    assert re.search("<sup>(a,)?b</sup>$", get_row(text, "a,")["Variable"])
    assert "<sup>b</sup> The association depends significantly on another variable" in text


def test_inputs_select_and_order_rows_and_note_names_the_others(clinic_model, tmp_path):
    text = export.effects_markdown(clinic_model, inputs=["ward", "dose"], caption="Cure rates.")
    labels = [row[0] for row in parse_markdown_table(text)[2:]]
    assert labels == ["ward", "&emsp;A", "&emsp;B", "&emsp;C", "dose, per 1", "Observations", "Events"]
    assert text.startswith("Cure rates.\n")
    assert "and for age, smoker and noise." in text
    export.write_effects(clinic_model, tmp_path / "effects.csv", inputs=["ward", "dose"])
    assert pd.read_csv(tmp_path / "effects.csv")["input"].tolist() == ["ward", "ward", "dose"]


def test_comparison_table_has_std_errors_and_sample_sizes(clinic_model, crude_model):
    text = export.effects_markdown({"Crude": crude_model, "Adjusted": clinic_model})
    headings, _, *rows = parse_markdown_table(text)
    assert headings == ["Variable", "Crude", "Adjusted"]
    names = [row[0] for row in rows]
    smoker = clinic_model.effects().set_index("input").loc["smoker"]
    estimate_row, std_error_row = rows[names.index("smoker, 0 vs 1") :][:2]
    assert estimate_row[1] == std_error_row[1] == ""
    assert parse_number(estimate_row[2]) == pytest.approx(100 * smoker.effect, abs=0.051)
    assert parse_number(std_error_row[2]) == pytest.approx(100 * smoker.std_error, abs=0.051)
    assert get_row(text, "&emsp;A")["Adjusted"] == get_row(text, "&emsp;B")["Crude"] == "Reference"
    assert rows[names.index("Observations")][1:] == ["600", "2,000"]


def test_comparison_table_shows_interval_or_std_error_of_ratio_itself(clinic_model, crude_model):
    models = [clinic_model, crude_model]
    assert " to " in parse_markdown_table(export.effects_markdown(models, scale="link"))[3][1]
    rows = parse_markdown_table(export.effects_markdown(models, scale="link", uncertainty="std_error"))
    dose = clinic_model.effects(scale="link").set_index("input").loc["dose"]
    assert parse_number(rows[3][1]) == pytest.approx(dose.odds_ratio * dose.std_error, abs=0.00051)


def test_comparison_table_states_unit_of_each_target(clinic_model, price_model):
    text = export.effects_markdown([clinic_model, price_model])
    assert "(1): Adjusted differences in the probability of cured = yes, in percentage points." in text
    assert "(2): Adjusted differences in mean price." in text


def test_comparison_table_uses_one_step_per_numeric_input(clinic_model, crude_model):
    dose_effects = [model.effects().set_index("input").loc["dose"] for model in (clinic_model, crude_model)]
    assert dose_effects[0]["shift"] != dose_effects[1]["shift"]
    for steps, expected_step in ((None, dose_effects[0]["shift"]), ({"dose": 2, "age": 5}, 2)):
        rows = parse_markdown_table(export.effects_markdown([clinic_model, crude_model], steps=steps))
        (row,) = (row for row in rows if row[0] == f"dose, per {expected_step:g}")
        assert list(map(parse_number, row[1:])) == pytest.approx(
            [100 * expected_step * effect.per_unit for effect in dose_effects], rel=0.03
        )


def test_table_note_mentions_sampling_weights(clinic_model, clinic_data):
    X = clinic_data[0][["dose", "ward"]][:400]
    y = clinic_data[1][:400]
    weights = 1 + (X["ward"] == "A")
    model = PotentialityClassifier(n_estimators=5, random_state=0, n_jobs=1).fit(X, y, sample_weight=weights)
    assert "use sampling weights" in export.effects_markdown(model)
    ward_effects = model.analyze(X, y, sample_weight=weights).effect("ward")
    assert "use sampling weights" in export.effects_markdown(ward_effects)
    assert "Only some of the models" in export.effects_markdown([model, clinic_model])
    assert "sampling weights" not in export.effects_markdown(clinic_model)


def test_word_and_markdown_tables_have_same_cells(clinic_model, tmp_path):
    export.write_effects(clinic_model, tmp_path / "effects.docx")
    (table,) = docx.Document(tmp_path / "effects.docx").tables
    word_rows = [[cell.text.replace("<", "&lt;").replace("\n", " ") for cell in row.cells] for row in table.rows]
    for row in word_rows:
        if len(set(row)) == 1:  # A heading spans all columns.
            row[1:] = [""] * (len(row) - 1)
    headings, _, *markdown_rows = parse_markdown_table(
        re.sub("&emsp;|</?sup>", "", export.effects_markdown(clinic_model))
    )
    assert word_rows == [headings, *markdown_rows]


@pytest.mark.parametrize(
    ("make_source", "options", "message"),
    [
        (lambda model: [], {}, "Pass a fitted model"),
        (lambda model: "model.npz", {}, "Pass a fitted model"),
        (lambda model: [model], {"uncertainty": "se"}, "'std_error' or 'interval'"),
        (lambda model: [model], {"steps": {"doze": 1}}, "dose"),
        (lambda model: model, {"scale": "ratio"}, "'response' or 'link'"),
        (lambda model: model, {"inputs": ["doze"]}, "dose"),
        (lambda model: model, {"inputs": []}, "empty"),
        (lambda model: model, {"inputs": ["site"]}, "excluded from the model"),
        (lambda model: model.inputs(), {}, "write_csv"),
    ],
)
def test_effects_markdown_rejects_invalid_arguments(clinic_model, make_source, options, message):
    with pytest.raises(InputError, match=message):
        export.effects_markdown(make_source(clinic_model), **options)


def test_write_effects_rejects_unknown_suffix(clinic_model, tmp_path):
    with pytest.raises(InputError, match=r"\.csv, \.md, \.tex or \.docx"):
        export.write_effects(clinic_model, tmp_path / "effects.pdf")
    assert not list(tmp_path.iterdir())


def test_importing_plot_and_export_loads_no_rendering_library():
    code = "import sys, potentia.plot, potentia.export; print({'matplotlib', 'jinja2', 'docx'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
