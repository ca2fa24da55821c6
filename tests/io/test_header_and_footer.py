"""Multirow headers, rows of units and footers, in text files and in sheets."""

import csv
import io

import pytest

from potentia.data.sample import prepare_sample
from potentia.errors import PotentiaWarning

SURVEY_ROWS = [(18 + row, 1 + row % 5, 1 + row % 3, ("Yes", "No")[row % 2]) for row in range(40)]
SHOP_ROWS = [
    ("shop", "open", "sales"),
    *((f"shop {index}", "yes" if index % 3 else "no", 50 + index) for index in range(40)),
]


@pytest.fixture(params=["csv", "sheet"])
def read_rows(request, read_text, read_xlsx):
    """Return a function that writes rows to a CSV file or to a sheet, and calls `read_table` on it."""

    def read_csv_rows(rows, **options):
        buffer = io.StringIO()
        csv.writer(buffer).writerows(rows)
        return read_text(buffer.getvalue(), **options)

    return read_csv_rows if request.param == "csv" else read_xlsx


@pytest.mark.parametrize(
    ("header_rows", "expected_names"),
    [
        (
            [("Q1", "Q2", "Q3", "Q4"), ("Age?", "Trust,\nfrom 1 to 5?", "Use?", "Again?"), ['{"ImportId":"QID1"}'] * 4],
            ["Q1", "Q2", "Q3", "Q4"],
        ),
        ([("RecordedAge", "Q2", "Q3", "Q4"), ("Recorded Age", "Trust?", "Use?", "Again?")], ["RecordedAge", "Q2"]),
        ([("Age", "Trust", "Use", "Again"), ("Open-Ended Response", *["Response"] * 3)], ["Age", "Trust", "Use"]),
        ([("Age", "Trust", None, "Again"), (None, "Police", "Press", "Response")], ["Age", "Trust - Police"]),
        ([("Age", "Trust", None, "Again"), (None, 2019, 2020, None)], ["Age", "Trust - 2019", "Trust - 2020"]),
        ([("Before", None, "After", None), ("x", "y", "x", "y")], ["Before - x", "Before - y", "After - x"]),
        ([("Person", None, "Answers", None), ("age", "trust", "use", "again")], ["age", "trust", "use", "again"]),
    ],
)
def test_multirow_header_is_read_equally_with_and_without_schema(read_rows, header_rows, expected_names):
    table = read_rows([*header_rows, *SURVEY_ROWS])
    assert table.columns.tolist()[: len(expected_names)] == expected_names
    assert list(table.itertuples(index=False, name=None)) == SURVEY_ROWS
    schema = prepare_sample(table, range(40), classify=False).schema
    assert read_rows([*header_rows, *SURVEY_ROWS], schema=schema).equals(table)


@pytest.mark.parametrize(
    "first_row", [("?", "?", "?", "Yes"), ("old", "some", 2, "No"), ("<18", "5+", None, "Response")]
)
def test_irregular_first_row_is_kept_as_data(read_rows, first_row):
    table = read_rows([("a", "b", "c", "d"), first_row, *SURVEY_ROWS, (1, 1, 1, first_row[-1])], numeric=["a", "b"])
    assert len(table) == 42


@pytest.mark.parametrize(
    "footer_rows",
    [
        [("Total", None, 2780), ("Average", None, 69.5), ("SD", None, 11.7)],
        [("Mean", None, 69.5)],
        [("Summe", None, 2780), ("Mittelwert", None, 69.5)],
        [("Total", None, 2780), ("Checked", None, "2024-05-01")],
        [("Source: our survey", 2024)],
        [(None, None, 2780), (), ("Source: our own count",)],
        [("Some remarks",), (None, "go on", "here"), (None, None, "too.")],
    ],
)
def test_footer_of_totals_and_remarks_is_removed(read_rows, footer_rows):
    assert list(read_rows([*SHOP_ROWS, *footer_rows]).itertuples(index=False, name=None)) == SHOP_ROWS[1:]


def test_row_of_question_texts_is_removed(read_rows):
    table = read_rows([("Q1", "Q2"), ("Your age?", "Again?"), *((age, again) for age, _, _, again in SURVEY_ROWS)])
    assert len(table) == 40
    assert table["Q2"].nunique() == 2


def test_last_row_with_summary_label_but_other_values_is_kept(read_rows):
    two_column_rows = [(name, sales) for name, _, sales in SHOP_ROWS]
    with pytest.warns(PotentiaWarning, match="line 42 .* named like a total"):
        assert len(read_rows([*two_column_rows, ("Total", 20)])) == 41
    assert len(read_rows([*two_column_rows, ("Max", 89)])) == 41
    assert len(read_rows([*SHOP_ROWS, ("Total", "no", 20)])) == 41


def test_diagnostic_line_number_counts_removed_rows(read_rows):
    rows = [("A title",), (), *SHOP_ROWS[:10], (), SHOP_ROWS[0], *SHOP_ROWS[10:], ("shop 40", "no", 1e9)]
    sample = prepare_sample(read_rows(rows), range(41), classify=False, groups=[0, 1] * 20 + [0])
    assert sample.warnings[0].facts["first"] == f"line {len(rows)} of the file"
