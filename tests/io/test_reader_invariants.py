"""Invariants of `read_table`, checked on random tables that mix column types and separators."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from potentia import PotentialityRegressor
from potentia.data.sample import prepare_sample
from potentia.errors import InputError
from potentia.export import write_effects

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")

# By column name, the function that formats a random integer as a cell.
CELL_FORMATTERS = {
    "count": lambda number: str(number % 40),
    "scale": lambda number: str(1 + number % 5),
    "point": lambda number: f"{number / 40:.3f}",
    "comma": lambda number: f"{number / 4:.2f}".replace(".", ","),
    "thousands": lambda number: f"{500 + 37 * number:,}",
    "percent": lambda number: f"{number % 90}%",
    "postcode": lambda number: f"{1067 + 4000 * (number % 25):05}",
    "day_first": lambda number: f"{1 + number % 28:02}/{1 + number % 12:02}/2020",
    "monthly": lambda number: f"01/{1 + number % 12:02}/{2000 + number % 19}",
    "season": lambda number: f"{2000 + number % 18}-{number % 18 + 1:02}",
    "time_of_day": lambda number: f"{number % 24}:{number % 60:02}",
    "word": lambda number: ("north", "south", "east")[number % 3],
}
IRREGULAR_CELLS = [
    "12,50",
    "1.5",
    "0,5",
    "1,234",
    "1.234",
    "007",
    "13/01/2020",
    "01/13/2020",
    "80+",
    "n/a",
    "",
    "oops",
    "5%",
    "9:30",
]


def draw_table(rng):
    """Return a text table of three random columns and a column "group", and a random separator."""
    row_count = rng.choice([40, 450])
    columns = {}
    for name in rng.choice(list(CELL_FORMATTERS), 3, replace=False):
        columns[str(name)] = [CELL_FORMATTERS[name](number) for number in rng.integers(0, 500, row_count)]
    columns["group"] = rng.choice(["a", "b"], row_count)
    separator = str(rng.choice([",", ";", "\t"]))
    return pd.DataFrame(columns), separator


def replace_random_cell(table, rng):
    """Return a copy of `table` with one irregular cell, and the index of its row."""
    row_index = rng.integers(len(table))
    column_index = rng.integers(3)
    modified_table = table.copy()
    modified_table.iloc[row_index, column_index] = str(rng.choice(IRREGULAR_CELLS))
    return modified_table, row_index


@pytest.fixture
def try_read(read_text):
    """Return a function that writes and reads a table, and returns None if `read_table` rejects the file."""

    def write_and_read(table, separator, **options):
        try:
            return read_text(table.to_csv(index=False, sep=separator), **options)
        except InputError:
            return None

    return write_and_read


def test_read_table_values_do_not_depend_on_row_order(try_read):
    comparison_count = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        table, separator = draw_table(rng)
        table, _ = replace_random_cell(table, rng)
        original = try_read(table, separator)
        ascending_order = table.sort_values(table.columns[0]).index
        for order in (ascending_order, ascending_order[::-1]):
            reordered = try_read(table.loc[order], separator)
            assert (original is None) == (reordered is None), seed
            if original is not None:
                assert_frame_equal(reordered, original.loc[order].reset_index(drop=True), obj=f"seed {seed}")
        if original is not None:
            comparison_count += 1
    assert comparison_count >= 20


def test_read_table_rejects_irregular_cell_or_leaves_other_rows_unchanged(try_read):
    comparison_count = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        table, separator = draw_table(rng)
        original = try_read(table, separator)
        if original is None:
            continue
        for _ in range(4):
            modified_table, row_index = replace_random_cell(table, rng)
            modified = try_read(modified_table, separator)
            if modified is None:
                continue
            assert modified.drop(row_index).to_numpy().tolist() == original.drop(row_index).to_numpy().tolist(), seed
            comparison_count += 1
    assert comparison_count >= 60


def test_read_table_with_schema_keeps_every_row_and_parses_rows_independently(try_read):
    comparison_count = 0
    for seed in range(50):
        rng = np.random.default_rng(seed)
        table, separator = draw_table(rng)
        training_frame = try_read(table, separator)
        if training_frame is None:
            continue
        sample = prepare_sample(training_frame, rng.normal(size=len(table)), classify=False)
        non_data_rows = [
            ["?"] * 4,
            ["years", "kg", "cm", ""],
            list(table),
            [""] * 4,
            ["Total", "", "", ""],
            ["Mary Ann Example", "", "", ""],
        ]
        new_table = table[:8].copy()
        replaced_indices = [0, rng.integers(1, 7), 7]
        new_table.iloc[replaced_indices] = [non_data_rows[index] for index in rng.integers(len(non_data_rows), size=3)]
        new_frame = try_read(new_table, separator, schema=sample.schema)
        if new_frame is None:
            continue

        assert len(new_frame) == 8, seed
        unchanged_indices = np.delete(np.arange(8), replaced_indices)
        actual = np.array(sample.schema.read_columns(new_frame))[:, unchanged_indices]
        expected = np.array(sample.columns)[:, unchanged_indices]
        assert_allclose(actual, expected)
        comparison_count += 1
    assert comparison_count >= 15


def collect_output_text(model, output_directory):
    """Return the text of the model file, the report, the exported effects, the summary and the model's tables."""
    model.save(output_directory / "model.npz")
    model.report(output_directory / "report.html")
    write_effects(model, output_directory / "effects.csv")
    with zipfile.ZipFile(output_directory / "model.npz") as archive:
        texts = [archive.read(name).decode("latin-1") for name in archive.namelist()]
    texts += [(output_directory / name).read_text("utf-8") for name in ("report.html", "effects.csv")]
    texts += [model.summary(), model.columns().to_csv(), model.inputs().to_csv()]
    return " ".join(texts)


@pytest.mark.parametrize("seed", range(2))
def test_outputs_contain_no_cell_of_excluded_columns(read_text, tmp_path, seed):
    rng = np.random.default_rng(seed)
    numbers = rng.choice(np.arange(100_000, 999_999), 120, replace=False)
    personal_data = pd.DataFrame(
        {
            "name": [f"Person{number} Example" for number in numbers],
            "contact": [f"07700{number}" for number in numbers],
            "address": [f"{number} Elm Street" for number in numbers],
            "patient_id": [f"31{number}" for number in numbers],
            "clinic": "St Elsewhere",
            "comment": "",
        }
    )
    outlier_row, unparseable_id_row, comment_row = rng.choice(120, 3, replace=False)
    personal_data.loc[outlier_row, "name"] = personal_data.loc[unparseable_id_row, "name"].upper()
    personal_data.loc[unparseable_id_row, "patient_id"] = "ask Mrs Example"
    personal_data.loc[comment_row, "comment"] = "Moved to Elm Street"
    x = rng.normal(size=120).round(2)
    y = x + rng.normal(size=120)
    x[outlier_row] = 1e4
    csv_text = personal_data.assign(x=x, y=y).to_csv(index=False)
    table = read_text(f"Kept by Person Example\n{csv_text}Mary Ann Example,,,,,,,\n").set_index("name", drop=False)
    model = PotentialityRegressor(max_iter=3, random_state=0).fit(table.drop(columns="y"), table["y"])
    assert [column.name for column in model.fitted_.schema.columns if column.is_used] == ["x"]

    output_text = collect_output_text(model, tmp_path).casefold()
    assert "patient_id" in output_text
    personal_texts = {*personal_data.to_numpy().ravel(), "Mary Ann", "Kept by"} - {""}
    leaked_texts = [text for text in personal_texts if text.casefold() in output_text]
    assert leaked_texts == []
