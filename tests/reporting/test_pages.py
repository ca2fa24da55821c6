import html
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cosine

import potentia
from potentia.diagnostics.records import make_note
from potentia.errors import InputError
from potentia.estimators.view_builders import build_findings_view, build_overview
from potentia.reporting.formatting import escape_control_characters
from potentia.reporting.html.pages import render_notebook
from potentia.reporting.text.methods import build_methods_section

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")

# The report's content security policy forbids scripts, so an enclosing page measures its layout.
HARNESS_TEMPLATE = """<iframe style="width:{width}px;height:800px;border:0" srcdoc="{page}" onload="
  const page = this.contentDocument, box = element => element.getBoundingClientRect();
  const dot = page.querySelector('.effects i.dot');
  document.getElementById('result').textContent = JSON.stringify({{
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    scripts: page.scripts.length + page.images.length,
    dot: box(dot).width, forest: box(dot.parentNode).width,
    chart: box(page.querySelector('#curves svg')).height, title: page.title,
  }})"></iframe><pre id="result"></pre>"""


class ParsedPage(HTMLParser):
    """The tag names, attributes and text of an HTML document."""

    def __init__(self, source):
        super().__init__()
        self.tags = set()
        self.attributes = []
        self.text = ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def write_report(model, path):
    """Write the model's report to `path`, and return its source."""
    model.report(path)
    return path.read_text(encoding="utf-8")


def render_model_notebook(model):
    return render_notebook(build_overview(model), build_findings_view(model))


def extract_section(page, section_id):
    return re.search(rf'<section id="{section_id}">.*?</section>', page, re.DOTALL)[0]


@pytest.fixture(scope="module")
def clinic_page(clinic_model, tmp_path_factory):
    return write_report(clinic_model, tmp_path_factory.mktemp("clinic") / "report.html")


@pytest.fixture(scope="module")
def special_name_page(special_name_model, tmp_path_factory):
    return write_report(special_name_model, tmp_path_factory.mktemp("special_names") / "report.html")


def test_report_orders_sections_and_collapses_appendix(clinic_page):
    expected = [
        "findings",
        "scores",
        "effects",
        "curves",
        "interactions",
        "prototype",
        "columns",
        "methods",
        "appendix",
    ]
    assert re.findall(r'<(?:section|details) id="(\w+)">', clinic_page) == expected


def test_report_has_curves_only_for_nonlinear_inputs(clinic_page):
    assert re.findall(r'aria-label="The curve of (\w+)"', clinic_page) == ["age"]


def test_report_plots_each_significant_interaction(price_model, tmp_path):
    plotted_pairs = re.findall(
        r'aria-label="The pair of (\w+) and (\w+)"', write_report(price_model, tmp_path / "report.html")
    )
    assert plotted_pairs
    assert plotted_pairs == list(price_model.interactions()[["first", "second"]].itertuples(index=False, name=None))


def test_report_table_matches_effects_and_odds_ratios(clinic_model, clinic_page, contains_numbers):
    row, odds_row = re.findall(r"<th>dose <small>.*", clinic_page)
    effect, odds = (clinic_model.effects(scale=scale).set_index("input").loc["dose"] for scale in ("response", "link"))
    assert contains_numbers(row, "<td>{}<td>{} to {}<", *100 * effect[["effect", "ci_low", "ci_high"]])
    assert contains_numbers(odds_row, "<td>{}<td>{} to {}<", *odds[["odds_ratio", "odds_ratio_low", "odds_ratio_high"]])


def test_report_methods_list_seed_versions_and_cited_references(clinic_page, price_model, tmp_path):
    methods = extract_section(clinic_page, "methods")
    assert "random seed 0" in methods
    assert "adapted from" in methods
    assert "Tokai University" in methods
    assert f"potentia {potentia.__version__}" in methods
    assert "doi:10.1007/978-3-319-48390-0_2" in methods
    assert "cluster-robust" not in methods
    assert "cluster-robust" in extract_section(write_report(price_model, tmp_path / "report.html"), "methods")


def test_report_methods_describe_incomplete_rows(clinic_model, clinic_page):
    assert "Missing values of noise were assumed to be missing at random" in extract_section(clinic_page, "methods")
    assert "Survey Methodology" in extract_section(clinic_page, "methods")
    assert "Rotnitzky" not in clinic_page
    model = copy(clinic_model)
    model.fitted_ = clinic_model.fitted_.add_diagnostic(make_note("rows_without_target", "cured", rows=7))
    assert "7 rows with no 'cured' left out" in " ".join(build_methods_section(build_findings_view(model)).paragraphs)


def test_report_shows_prototype_outside_collapsed_elements(clinic_model, clinic_page):
    visible = extract_section(clinic_page, "prototype").split("<details>")[0]
    table = clinic_model.prototype()
    similarity = 1 - cosine(table["weight"], table["correlation"])
    assert re.findall(r'aria-label="(.*?)"', visible) == ["Collective weights", "Estimated against supposed prototype"]
    assert f'Similarity<td class="n"><b>{similarity:+.2f}' in visible


def test_report_with_rule_starts_with_weights_and_layer_history(fit_without_warnings, clinic_data, tmp_path):
    X, y = clinic_data
    options = {"potentiality": potentia.Neutralized(), "hidden_layer_sizes": (4,), "n_estimators": 5, "max_iter": 5}
    page = write_report(
        fit_without_warnings(potentia.PotentialityClassifier, X[:400], y[:400], **options), tmp_path / "report.html"
    )
    sections = [name for name in re.findall(r'<(?:section|details) id="(\w+)">', page) if name != "warnings"]
    assert sections[:2] == ["prototype", "findings"]
    assert "appendix" not in sections
    charts = set(re.findall(r'aria-label="(.*?)"', extract_section(page, "prototype")))
    assert charts >= {"Hinton diagram", "Adjusted weights", "Synchronic potentiality by layer", "Entropy by layer"}


def test_report_has_no_scripts_or_external_references(clinic_page):
    page = ParsedPage(clinic_page)
    assert not page.tags & {"script", "link", "img", "iframe", "object"}
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    targets = [value for name, value in page.attributes if name.endswith(("href", "src"))]
    targets += re.findall(r"url\((.*?)\)", clinic_page)
    assert targets
    assert set(targets) <= {f"#{name}" for name in ids}


def test_report_and_notebook_escape_names(special_name_model, special_name_page, special_names):
    for source in (special_name_page, render_model_notebook(special_name_model)):
        page = ParsedPage(source)
        assert not page.tags & {"script", "img"}
        assert source.count("</style>") == 1
        assert "\x1b" not in source
        assert "</title><b>結果" in page.text
    for name in [*special_names, "<img src=x>", "_$\\frac$"]:
        assert escape_control_characters(name) in ParsedPage(special_name_page).text


def test_notebook_styles_are_scoped(clinic_model):
    source = render_model_notebook(clinic_model)
    style = re.search("<style>(.*)</style>", source, re.DOTALL)[1]
    # Remove the comments, :is() lists and media queries, which are not selectors.
    style = re.sub(r"/\*.*?\*/|:is\(.*?\)\)|@media[^{]*{", "", style, flags=re.DOTALL)
    selectors = [selector for rule in re.findall(r"([^{}]+){", style) for selector in rule.split(",")]
    assert len(selectors) > 20
    assert all(".potentia" in selector.split()[0] for selector in selectors)
    assert "rises to a peak" in source


def test_report_is_identical_after_loading_and_across_threads(clinic_model, clinic_page, tmp_path):
    clinic_model.save(tmp_path / "model.npz")
    loaded_model = potentia.load(tmp_path / "model.npz")
    original_rc_params = dict(matplotlib.rcParams.copy())
    with ThreadPoolExecutor(3) as pool:
        pages = list(pool.map(lambda index: write_report(loaded_model, tmp_path / f"{index}.html"), range(3)))
    assert pages == [clinic_page] * 3
    assert dict(matplotlib.rcParams.copy()) == original_rc_params


def test_report_ignores_colors_of_matplotlib_style(clinic_model, tmp_path):
    with matplotlib.rc_context({"text.color": "#fedcba", "axes.facecolor": "#123456", "xtick.color": "#fedcba"}):
        assert not re.search("#fedcba|#123456", write_report(clinic_model, tmp_path / "report.html"))


def test_report_does_not_import_pyplot(clinic_model, tmp_path):
    clinic_model.save(tmp_path / "model.npz")
    code = (
        "import sys, potentia; potentia.load('model.npz').report('r.html'); print('matplotlib.pyplot' in sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert process.stdout == "False\n"


def test_report_with_200_inputs_and_10_classes_is_under_one_megabyte(fit_without_warnings, tmp_path):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(size=(1000, 200))).add_prefix("How often did you feel this way, question ")
    y = (3 * X.to_numpy()[:, :10] + generator.gumbel(size=(1000, 10))).argmax(axis=1)
    model = fit_without_warnings(potentia.PotentialityClassifier, X, y, n_estimators=5, max_iter=5, potentiality=None)
    page = write_report(model, tmp_path / "report.html")
    assert len(page.encode()) < 1_000_000
    assert page.count("<summary>y = ") == 20  # The differences and the odds ratios.
    assert all(f"{name}<" in page for name in X.columns)


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
@pytest.mark.parametrize("width", [360, 1200])
def test_report_has_no_horizontal_overflow_in_chromium(special_name_page, width, tmp_path):
    harness = tmp_path / "harness.html"
    harness.write_text(HARNESS_TEMPLATE.format(width=width, page=html.escape(special_name_page)), encoding="utf-8-sig")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    process = subprocess.run([CHROMIUM, *flags, "--dump-dom", harness.as_uri()], capture_output=True, timeout=180)
    measurements = json.loads(html.unescape(re.search(r'<pre id="result">(.*?)</pre>', process.stdout.decode())[1]))
    assert measurements["title"].startswith("</title><b>結果")
    assert (measurements["overflow"], measurements["scripts"]) == (0, 0)
    assert measurements["dot"] > 5
    assert measurements["forest"] > 90
    assert measurements["chart"] > 120


def test_report_rejects_non_html_suffix(null_model, tmp_path):
    with pytest.raises(InputError, match=r"end .* with \.html"):
        null_model.report(tmp_path / "report.PDF")
    assert not list(tmp_path.iterdir())
