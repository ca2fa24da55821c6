"""No saved output has the unrounded value of a single row, or a label of under five rows."""

import re
import zlib
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from potentia import PotentialityClassifier, PotentialityRegressor, PotentialitySurvival, export, load
from potentia.cli.app import app
from potentia.families import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")

FAST_PARAMETERS = {"n_estimators": 3, "hidden_layer_sizes": (8,), "max_iter": 15, "random_state": 0}
RARE_LABELS = ["leprosy", "kuru", "kuru", *["porphyria"] * 4]
NUMBER_PATTERN = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?")


def draw_table(row_count, seed):
    """Return inputs and the linear predictor. Values have many digits, so that no statistic equals one by chance."""
    generator = np.random.default_rng(seed)
    income = generator.lognormal(11, 0.7, row_count).round(3)
    diagnosis = np.append(RARE_LABELS, generator.choice(["flu", "cold"], row_count - len(RARE_LABELS)))
    birth_days = -4000 - generator.choice(14_000, row_count, replace=False)
    debt = generator.uniform(2e4, 9e4, row_count).round(3) * (generator.random(row_count) < 0.5)
    linear_predictor = np.log(income / 6e4) * (1 + 2 * (diagnosis == "flu")) + debt / 5e4 + (birth_days + 11_000) / 8000
    income[11] = 9876543.219
    income[12:14] = np.nan
    X = pd.DataFrame(
        {
            "income": income,
            "debt": debt,
            "born": pd.to_datetime(birth_days, unit="D"),
            "diagnosis": diagnosis,
            "bonus": np.where(np.arange(row_count) == 20, 47110.815, 0),
            "grade": np.append([73519.377, 15073.529], generator.choice([30_000, 50_000], row_count - 2)),
            "treated": generator.integers(0, 2, row_count),
        }
    )
    return X, np.clip(linear_predictor + X["treated"].to_numpy() - 1, -3, 3)


def draw_target(family, linear_predictor, seed):
    generator = np.random.default_rng([seed, 1])
    latent = linear_predictor + generator.logistic(size=len(linear_predictor)) / 2
    if family in ("survival", "competing_risks"):
        times = generator.exponential(4e4 * np.exp(-linear_predictor / 2)) + 1e4
        status = (generator.random(len(linear_predictor)) < 0.8).astype(int)
        if family == "competing_risks":
            status[::3] *= 2
        return pd.DataFrame({"time": times.round(3), "died": status})
    targets = {
        "gaussian": (5e5 + 4e4 * latent).round(3),
        "poisson": generator.poisson(np.exp(linear_predictor / 2)),
        "gamma": generator.gamma(8, 2e4 * np.exp(linear_predictor / 2)).round(3),
        "tweedie": (generator.gamma(8, 1e4 * np.exp(linear_predictor / 2)) * (latent > -1)).round(3),
        "fractional": 1 / (1 + np.exp(-latent)),
        "binomial": latent > 0,
        "multinomial": np.array(["b", "c", "a"])[np.digitize(latent, [-1, 1])],
        "ordinal": np.digitize(latent, [-1, 1]),
    }
    return pd.Series(targets[family], name="outcome")


def make_estimator(family):
    if family == "gaussian":
        return PotentialityRegressor(**FAST_PARAMETERS)
    if family in ("survival", "competing_risks"):
        return PotentialitySurvival(positive=1, **FAST_PARAMETERS)
    if family in ("binomial", "multinomial"):
        return PotentialityClassifier(**FAST_PARAMETERS)
    if family == "ordinal":
        return PotentialityClassifier(family=family, **FAST_PARAMETERS)
    return PotentialityRegressor(family=family, **FAST_PARAMETERS)


def list_rare_values(table):
    """Return the dates, in days, and the floats that under five rows have."""
    columns = [table[name].dropna() for name in table.select_dtypes(float)]
    columns.append((table["born"] - pd.Timestamp(0)).dt.days)
    counts = pd.concat([column.value_counts() for column in columns])
    return counts.index[counts < 5].to_numpy(float)


def invert_encoding(encoding):
    """Return the knots in the units of their columns, and the bounds that a slot without knots was widened from."""
    scaling = np.repeat(encoding.scaling, encoding.widths, axis=0)
    low, high, center, scale, softness = scaling.T
    knots = encoding.knots.astype(float)
    z = knots / (1 - softness * knots**4) ** 0.25
    return np.concatenate([center + scale * z, (2 * low + high) / 3, (low + 2 * high) / 3])


def read_output(path):
    """Return a file's text and its arrays of floats."""
    if path.suffix == ".npz":
        members = dict(np.load(path))
        arrays = [array for name, array in members.items() if name.startswith("float")]
        inverted = invert_encoding(load(path).fitted_.predictor.encoding)
        return members["model.json"].decode(), [*arrays, inverted.astype(np.float32)]
    if path.suffix == ".onnx":
        import onnx

        model = onnx.load(path)
        arrays = [onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer]
        return str(model.graph.node), [array for array in arrays if array.dtype.kind == "f"]
    return path.read_text(encoding="utf-8"), []


def find_leaks(directory, table):
    """Return the rare values and labels in each file of the directory that has any."""
    rare_values = list_rare_values(table)
    private_texts = {*RARE_LABELS, *(str(zlib.crc32(label.encode())) for label in RARE_LABELS)}
    private_texts |= set(table["born"].dt.strftime("%Y-%m-%d"))
    leaks = {}
    for path in directory.iterdir():
        text, arrays = read_output(path)
        leaked_values = {private_text for private_text in private_texts if private_text in text}
        printed = np.array([number.replace(",", "") for number in NUMBER_PATTERN.findall(text)], float)
        for array in [printed, *arrays]:
            tolerance = 2e-7 if array.dtype == np.float32 else 1e-10
            is_stored = np.isclose(np.unique(array), rare_values[:, np.newaxis], rtol=tolerance, atol=0).any(axis=1)
            leaked_values |= set(rare_values[is_stored].tolist())
        if leaked_values:
            leaks[path.name] = leaked_values
    return leaks


def write_model_outputs(model, X, directory):
    model.save(directory / "model.npz")
    if find_spec("onnx"):
        export.write_onnx(model, directory / "model.onnx", table=X)
    for suffix in (".csv", ".md", ".tex"):
        export.write_effects(model, directory / f"effects{suffix}")
    export.write_csv(model.inputs(), directory / "inputs.csv", index=True)
    (directory / "summary.txt").write_text(model.summary(), encoding="utf-8")


@pytest.mark.parametrize(("seed", "family"), [*enumerate(FAMILIES), (5, "binomial")])
def test_saved_outputs_have_no_rare_value_or_label(seed, family, tmp_path):
    X, linear_predictor = draw_table(200, seed)
    y = draw_target(family, linear_predictor, seed)
    model = make_estimator(family).fit(X, y)
    write_model_outputs(model, X, tmp_path)
    model.report(tmp_path / "report.html")
    analysis = model.analyze(X, y)
    for by in ("income", "born", "grade", "diagnosis"):
        (tmp_path / f"focus_by_{by}.txt").write_text(analysis.summary("treated", by=by), encoding="utf-8")
        validation = model.validate(X, y, by=by)
        (tmp_path / f"validation_by_{by}.txt").write_text(validation.summary(), encoding="utf-8")
    validation.report(tmp_path / "validation.html")
    with pytest.warns(match="outside those of training") as caught:
        model.predict(X.assign(born=pd.Timestamp("2020-01-01")))
    (tmp_path / "warnings.txt").write_text("\n".join(str(warning.message) for warning in caught), encoding="utf-8")
    assert find_leaks(tmp_path, pd.concat([X, y], axis=1)) == {}


@pytest.mark.parametrize("n_knots", [0, 16])
@pytest.mark.parametrize("row_count", [25, 60])
def test_saved_outputs_of_small_table_have_no_rare_value_or_label(row_count, n_knots, tmp_path):
    X, linear_predictor = draw_table(row_count, 0)
    y = draw_target("gaussian", linear_predictor, 0)
    write_model_outputs(PotentialityRegressor(n_knots=n_knots, **FAST_PARAMETERS).fit(X, y), X, tmp_path)
    assert find_leaks(tmp_path, pd.concat([X, y], axis=1)) == {}


def test_fit_command_writes_no_rare_value_or_label(tmp_path, capsys):
    X, linear_predictor = draw_table(200, 8)
    table = X.assign(outcome=draw_target("gaussian", linear_predictor, 8))
    table.to_csv(tmp_path / "table.csv", index=False)
    output_directory = tmp_path / "results"
    arguments = ["--target", "outcome", "--focus", "debt", "--by", "born", "--out", str(output_directory)]
    with pytest.raises(SystemExit, check=lambda error: not error.code):
        app(["fit", str(tmp_path / "table.csv"), *arguments, "--n-estimators", "3", "--max-iter", "15"])
    assert len(list(output_directory.iterdir())) >= 5
    (output_directory / "terminal.txt").write_text("".join(capsys.readouterr()), encoding="utf-8")
    assert find_leaks(output_directory, table) == {}


def test_find_leaks_detects_planted_values(tmp_path):
    X, _ = draw_table(30, 0)
    birth_date = f"{X['born'][0]:%Y-%m-%d}"
    (tmp_path / "planted.txt").write_text(f"kuru, 9,876,543.219, 30000 and {birth_date}")
    assert find_leaks(tmp_path, X) == {"planted.txt": {"kuru", 9876543.219, birth_date}}


@pytest.mark.parametrize(
    ("common_values", "rare_value"),
    [([0], 1), ([False], True), (["x"], None), (["a", "b"], "director"), (["a", "b"], None), ([0, 1], 2)],
)
def test_predict_does_not_return_the_outcome_of_a_flagged_row(common_values, rare_value):
    generator = np.random.default_rng(0)
    flags = common_values * (200 // len(common_values))
    flags[13] = rare_value
    X = pd.DataFrame({"x": generator.normal(size=200), "flag": flags})
    y = 50 + 5 * X["x"] + generator.normal(size=200)
    y[13] = 600
    model = PotentialityRegressor(random_state=0, interpret=False).fit(X, y)
    flagged_prediction, *other_predictions = model.predict(
        pd.DataFrame({"x": X["x"][13], "flag": [rare_value, *common_values]})
    )
    assert flagged_prediction in other_predictions


def test_effects_adjust_for_an_excluded_flag():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"x": generator.normal(size=200), "flag": 0})
    X.loc[:3, ["x", "flag"]] = [2.0, 1]
    y = X["x"] + 30 * X["flag"] + generator.normal(size=200) / 2
    effects = PotentialityRegressor(random_state=0).fit(X, y).effects()
    assert np.polyfit(X["x"], y, 1)[0] > 2  # The slope without the adjustment.
    assert effects.loc[effects["input"] == "x", "effect"].item() == pytest.approx(1, abs=0.25)
