import shutil
import subprocess

import pytest

from potentia import export
from potentia.reporting.tables import latex

requires_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def compile_latex(body, directory):
    """Compile `body` as an article, assert that it succeeds, and return the log."""
    (directory / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}" + f"\n{body}\n" + r"\end{document}",
        encoding="utf-8",
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace", timeout=300)
    assert result.returncode == 0, result.stdout[-2000:]
    return result.stdout


@requires_latex
def test_latex_table_fits_text_width(clinic_model, tmp_path):
    export.write_effects(clinic_model, tmp_path / "effects.tex")
    assert "Overfull" not in compile_latex(r"\input{effects}", tmp_path)


@requires_latex
@pytest.mark.parametrize("lines_per_page", [36, 5])
def test_latex_compiles_with_special_names(special_name_model, tmp_path, monkeypatch, lines_per_page):
    monkeypatch.setattr(latex, "_MAX_LINES_PER_PAGE", lines_per_page)
    text = export.effects_latex(special_name_model)
    assert (r"\begin{longtable}" in text) == (lines_per_page == 5)
    assert r"\textbackslash{}input\{x\}" in text
    assert r"a\_b \& 5\%" in text
    compile_latex(text, tmp_path)


@requires_latex
def test_escape_latex_compiles_for_any_character(tmp_path):
    code_points = [*range(0x500), *range(0x1E00, 0x2300), *range(0xFB00, 0xFB07), 0x5E74, 0x1F600]
    compile_latex(
        latex.PREAMBLE + "\n".join(latex.escape_latex(chr(code_point)) for code_point in code_points), tmp_path
    )
