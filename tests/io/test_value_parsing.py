"""Text is parsed by whole columns, and a column is rejected if inferring its notation could change or lose values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from potentia.data.sample import prepare_sample
from potentia.errors import InputError, PotentiaWarning

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")

AMOUNTS = 1000 + 47 * np.arange(300)
THOUSANDS = [f"{amount:,}" for amount in AMOUNTS]
AGES = [str(18 + row % 60) for row in range(300)]
FIRST_DAYS_OF_MONTH = [f"01/{1 + row % 12:02}/{2000 + row // 12}" for row in range(300)]


def format_csv(cells, separator=",", **other_columns):
    """Return CSV text with `cells` in the column "a", followed by a text column and `other_columns`."""
    return pd.DataFrame({"a": cells, "b": "x", **other_columns}).to_csv(index=False, sep=separator)


@pytest.mark.parametrize(
    ("cells", "separator", "message", "options", "expected_last_values"),
    [
        ([*THOUSANDS, "12,50"], ";", "'12,50' in line 302 .*--decimal", {"decimal": "."}, [AMOUNTS[-1], np.nan]),
        ([*THOUSANDS, "0,5"], ",", "'0,5' in line 302 .*--decimal", {"decimal": "."}, [AMOUNTS[-1], np.nan]),
        (["1,2", "3", "2,4"] * 20, ",", "'1,2' in line 2 .*--categorical", {"decimal": ","}, [3, 2.4]),
        ([*AGES, "07", "08"], ",", "'07' in line 302.*--categorical", {"numeric": "a"}, [7, 8]),
        ([*AGES, "80+"], ",", r"'80\+' in line 302 .*--numeric", {"numeric": "a"}, [77, 80]),
        ([*AGES, *["< 2"] * 200], ",", "'< 2' in line 302 .*200 cells", {"numeric": "a"}, [2, 2]),
        ([*AGES, "61.2 p", "7*"], ",", "'61.2 p' in line 302", {"numeric": "a"}, [61.2, 7]),
        ([*AGES, *["trace"] * 30], ",", "'trace' in line 302", {"numeric": "a"}, [np.nan, np.nan]),
        (["59:30", "1:02:10"] * 10, ",", "mixes units", {"categorical": "a"}, ["59:30", "1:02:10"]),
    ],
)
def test_ambiguous_column_error_names_line_and_resolving_option(
    read_text, cells, separator, message, options, expected_last_values
):
    content = format_csv(cells, separator)
    with pytest.raises(InputError, match=f"'a'.*{message}"):
        read_text(content)
    assert_array_equal(read_text(content, **options)["a"].tolist()[-2:], expected_last_values)


@pytest.mark.parametrize(
    ("cells", "unparseable_cell", "expected"),
    [
        (THOUSANDS, "12,50", AMOUNTS),
        (AGES, "call Ann", list(map(int, AGES))),
        (AGES, "12:30", list(map(int, AGES))),
        (["06:00", "18:00"] * 50, "11", [0.25, 0.75] * 50),
    ],
)
def test_unparseable_cell_is_missing_and_warning_names_its_line(read_text, cells, unparseable_cell, expected):
    with pytest.warns(PotentiaWarning, match=f"'a': 1 cell .* line {len(cells) + 2} ") as warning_records:
        assert_array_equal(read_text(format_csv([*cells, unparseable_cell]))["a"], [*expected, np.nan])
    assert unparseable_cell not in str(warning_records[0].message)


def test_one_month_first_date_does_not_change_date_order(read_text):
    with pytest.raises(InputError, match=r"'01/13/2024' in line 302 .*--date-order"):
        read_text(format_csv([*FIRST_DAYS_OF_MONTH, "01/13/2024"]))
    dates = read_text(format_csv([*FIRST_DAYS_OF_MONTH, "01/13/2024"]), date_order="dmy")["a"]
    assert (dates[:-1].dt.day == 1).all()
    assert pd.isna(dates.iloc[-1])


def test_several_zero_padded_cells_make_column_text_but_one_does_not(read_text):
    codes = [*map(str, range(10_000, 70_000)), *["01067"] * 5]
    for other_columns in ({}, {"ward": "07"}):
        assert read_text(format_csv(codes, **other_columns))["a"].tolist() == codes
    assert read_text(format_csv(["07", *AGES]))["a"].tolist() == [7, *map(int, AGES)]


def test_long_identifiers_below_inspected_top_stay_distinct(read_text):
    identifiers = [*map(str, range(300)), *(str(10**17 + index) for index in range(5))]
    assert read_text(format_csv([*identifiers, ""]))["a"].tolist()[:-1] == identifiers


@pytest.mark.parametrize(
    "levels",
    [
        [f"{year}-{year % 100 + 1:02}" for year in range(2000, 2012)],
        [f"{year}-{(year + 1) % 100:02}" for year in range(1995, 2020)],
        [*map(str, range(1, 23)), "X", "Y"],
        ["1", "2", "1,2", "1,2,4", "3,4"],
        ["<18", "18-24", "25-64", "65+"],
    ],
)
def test_levels_that_resemble_numbers_or_dates_stay_text(read_text, levels):
    assert read_text(format_csv(levels * 10))["a"].tolist() == levels * 10


def test_decimal_comma_in_comma_separated_file_requires_unambiguous_cells(read_text):
    assert read_text(format_csv(["1,200", "0,25", "17,5", "0,75"] * 5))["a"].tolist()[:3] == [1.2, 0.25, 17.5]
    assert read_text(format_csv(THOUSANDS, answers=["1,2", "3", "1,2,3"] * 100))["a"].tolist() == AMOUNTS.tolist()
    assert read_text(format_csv(["1.200"] * 300, price=["0,25", "1250,5"] * 150))["a"][0] == 1200


@pytest.mark.parametrize(
    ("years", "ambiguous_cell"), [([1935, 1980, 2004], "13/05/35"), ([1922, 1945, 1951], "13/05/22")]
)
def test_ambiguous_century_requires_last_year(read_text, years, ambiguous_cell):
    content = format_csv([f"13/05/{year % 100:02}" for year in years] * 4)
    with pytest.raises(InputError, match=f"'{ambiguous_cell}' in line .*--last-year"):
        read_text(content)
    frame = read_text(content, last_year=2020)
    assert frame["a"].dt.year.tolist()[:3] == years
    schema = prepare_sample(frame, range(12), classify=False).schema
    assert read_text(content, schema=schema)["a"].equals(frame["a"])


@pytest.mark.parametrize("years", [range(1940, 2028), range(1998, 2003), [1955], [2024]])
def test_two_digit_years_default_to_fixed_range(read_text, years):
    assert read_text(format_csv([f"13/05/{year % 100:02}" for year in years]))["a"].dt.year.tolist() == list(years)


@pytest.mark.parametrize("options", [{}, {"numeric": "a"}])
def test_trailing_minus_is_negative_beside_smaller_magnitudes(read_text, options):
    assert read_text(format_csv([*THOUSANDS, "2,500-", "40-"]), **options)["a"].tolist() == [*AMOUNTS, -2500, -40]


def test_trailing_minus_is_bound_beside_top_code(read_text):
    content = format_csv([*THOUSANDS, "1,000-", "250,000+"])
    with pytest.raises(InputError, match=r"'250,000\+' in line 303 .*--numeric"):
        read_text(content)
    assert read_text(content, numeric="a")["a"].tolist() == [*AMOUNTS, 1000, 250_000]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["1,000-"] * 20, {}),
        (["1,000-", "0", "12"], {}),
        (["1,000-"], {"numeric": "a"}),
        (["2,500-", "-40"], {}),
        (["2,500-", "250,000+"], {"numeric": "a"}),
    ],
)
def test_ambiguous_trailing_minus_is_rejected(read_text, cells, options):
    with pytest.raises(InputError, match=r"'a' .*-' in line 302 .*'or less'"):
        read_text(format_csv([*THOUSANDS, *cells]), **options)


def test_grades_with_plus_and_minus_stay_levels(read_text):
    grades = ["1", "1-", "2+", "2", "2-", "3+"] * 10
    assert read_text(format_csv(grades))["a"].tolist() == grades


def test_times_and_durations_are_converted_to_days(read_text):
    cells = ["06:00:00", "30:00:00", "1 days 12:00:00", "-3:00:00", "12:00:00 AM"]
    assert_allclose(read_text(format_csv(cells))["a"], [0.25, 1.25, 1.5, -0.125, 0])


@pytest.mark.parametrize("labels", [["€0-10k", "€10k+"], ["≥65", "<65"], ["é", "e"], ["男", "女"]])
def test_utf8_is_detected_in_short_file(read_text, labels):
    assert read_text(format_csv(labels))["a"].tolist() == labels


def test_detected_windows_1252_encoding_warns(read_text):
    with pytest.warns(PotentiaWarning, match="Windows-1252.*--encoding"):
        assert read_text(format_csv(["Zürich", "Genève"]).encode("cp1252"))["a"][1] == "Genève"


def test_trailing_minus_on_the_top_value_is_rejected(read_text):
    ages = [*range(21, 60), *["85-"] * 5]
    with pytest.raises(InputError, match=r"'age' has '85-'.*'or more'"):
        read_text("age,y\n" + "".join(f"{age},1\n" for age in ages))
