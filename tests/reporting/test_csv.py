import csv
import io

import numpy as np
import pandas as pd
import pytest

from potentia import export


def round_trip_csv(table, **options):
    """Write `table` with `write_csv`, and return the rows that the standard library's reader parses."""
    stream = io.StringIO(newline="")
    export.write_csv(table, stream, **options)
    stream.seek(0)
    return list(csv.reader(stream))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1", "-1\n=2", "-cmd|x"])
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_write_csv_escapes_formulas_in_cells_header_and_index(text, dtype):
    table = pd.DataFrame({text: pd.Series([text], dtype=dtype)}).set_axis(pd.Index([text], name="input"))
    assert round_trip_csv(table, index=True) == [["input", f"'{text}"], [f"'{text}"] * 2]


@pytest.mark.parametrize("text", ["-1", "+2.5", "-1e-3", "-5%", "-", "+", "a=b", "a\r=1", 'x,"y"'])
def test_write_csv_does_not_escape_other_text(text):
    assert round_trip_csv(pd.DataFrame({"label": [text]})) == [["label"], [text]]


def test_write_csv_keeps_all_digits_and_does_not_modify_table(tmp_path):
    table = pd.DataFrame({"x": [-1 / 3, np.nan, 1e-300], "n": [-1, 0, 2], "label": ["=a", None, "b"]}, index=[7, 7, 1])
    original = table.copy()
    export.write_csv(table, tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    pd.testing.assert_frame_equal(written[["x", "n"]], table[["x", "n"]].reset_index(drop=True), rtol=1e-14, atol=0)
    assert written["label"].fillna("").tolist() == ["'=a", "", "b"]
    pd.testing.assert_frame_equal(table, original)


def test_write_csv_matches_pandas_over_several_chunks():
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"x": generator.normal(size=30_000), "n": generator.integers(-9, 9, 30_000)})
    table = table.assign(
        flag=table["n"] > 0, label=np.where(table["x"] > 0, 'a "b", c', "d"), gaps=table["x"].mask(table["n"] > 5)
    )
    stream = io.StringIO(newline="")
    export.write_csv(table, stream)
    assert stream.getvalue() == table.to_csv(index=False, lineterminator="\n")


def test_write_csv_quotes_row_with_single_missing_cell():
    assert round_trip_csv(pd.DataFrame({"x": [np.nan, 1.5]})) == [["x"], [""], ["1.5"]]


def test_write_csv_adds_byte_order_mark_only_for_non_ascii(tmp_path):
    for label, expected in (("age", b"a\nage\n"), ("年齢", "a\n年齢\n".encode("utf-8-sig"))):
        export.write_csv(pd.DataFrame({"a": [label]}), tmp_path / "out.csv")
        assert (tmp_path / "out.csv").read_bytes() == expected


def test_write_effects_csv_matches_effects(clinic_model, tmp_path):
    export.write_effects(clinic_model, tmp_path / "effects.csv", level=0.9)
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "effects.csv")["ci_low"], clinic_model.effects(level=0.9)["ci_low"]
    )


def test_write_effects_csv_stacks_models_by_name(clinic_model, crude_model, tmp_path):
    export.write_effects({"a": crude_model, "b": clinic_model}, tmp_path / "effects.csv")
    written = pd.read_csv(tmp_path / "effects.csv")
    assert written["name"].value_counts().to_dict() == {
        "a": len(crude_model.effects()),
        "b": len(clinic_model.effects()),
    }
