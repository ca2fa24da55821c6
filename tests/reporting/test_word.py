import docx

from potentia import export
from potentia.reporting.formatting import escape_control_characters
from potentia.reporting.tables import word
from potentia.reporting.tables.paper_table import PaperRow, PaperTable


def test_word_table_keeps_special_names(special_name_model, special_names, tmp_path):
    export.write_effects(special_name_model, tmp_path / "effects.docx")
    tables = docx.Document(tmp_path / "effects.docx").tables
    assert len(tables) == 3
    names = {row.cells[0].text.partition(", per")[0] for row in tables[0].rows}
    assert names >= set(map(escape_control_characters, special_names))


def test_wide_word_table_splits_no_number(tmp_path):
    cells = ("1,200/34,000", "0.000083 (0.0000049 to 0.000126)", "<0.001", "0.000017 (0.0000049 to 0.000126)")
    keys = "abcd"
    table = PaperTable("Odds", "", dict.fromkeys(keys, "p"), (PaperRow("dose", dict(zip(keys, cells, strict=True))),))
    word.write_docx([table], tmp_path / "odds.docx")
    _, *columns = docx.Document(tmp_path / "odds.docx").tables[0].columns
    for column, cell in zip(columns, cells, strict=True):
        assert column.width.pt >= 5.7 * max(map(len, cell.split())) + 11  # Digit width and cell padding.
