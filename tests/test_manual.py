import re
import shutil
from pathlib import Path

import matplotlib
import pytest

import potentia

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    ("page", "expected_text", "expected_files"),
    [
        ("README.md", "children: higher values are associated with a higher probability", {"report.html"}),
        ("docs/tour.md", "high vs low", {"children.pdf", "effects.tex", "model.npz", "report.html"}),
        ("docs/one-effect.md", "p for interaction", {"effect.docx", "media.html", "models.tex", "subgroups.pdf"}),
        (
            "docs/report.md",
            "Findings",
            {
                "effects.docx",
                "figure.pdf",
                "inputs.csv",
                "media.docx",
                "models.tex",
                "odds.md",
                "report.html",
                "subgroups.tex",
            },
        ),
        ("docs/data.md", "[1200, 950, 15000]", {"visits.csv"}),
        ("docs/designs.md", "beertax    per 1 -0.6", set()),
        ("docs/outcomes.md", "ratio_low", set()),
        ("docs/in-use.md", "473 new rows", {"model.onnx", "validation.html"}),
        ("docs/model-file.md", "['no' 'yes']", {"model.npz"}),
        ("docs/method.md", "members with hidden layers (16, 32)", set()),
        ("docs/architecture.md", "turns", set()),
        ("docs/inference.md", "turns", set()),
        ("docs/networks.md", "layer sizes 30-6-1> (4, 569, 1)", {"networks.html", "pruned.pdf"}),
    ],
)
def test_page_examples_print_and_write_expected_output(
    page, expected_text, expected_files, tmp_path, monkeypatch, capsys
):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL))
    if "onnxruntime" in code:
        pytest.importorskip("onnxruntime")
    exec(code, {})
    assert expected_text in capsys.readouterr().out
    assert {path.name for path in tmp_path.iterdir()} == {"examples", *expected_files}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_links_resolve_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_api_reference_lists_every_parameter_and_export():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    names = [*potentia.PotentialityClassifier().get_params(), *potentia.__all__]
    assert [name for name in names if f"`{name}" not in reference] == []
