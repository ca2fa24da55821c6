from potentia.reporting.text.layout import format_labeled_row


def test_format_labeled_row_keeps_indent_of_long_label():
    assert format_labeled_row("    over 35, up to 44", "  1.5", 10) == ["    over 35, up to 44", " " * 12 + "1.5"]
