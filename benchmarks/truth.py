"""Coverage and error rates of the inference, on data whose true effects are known.

real: a real table's inputs, of which a third are null. The outcome is simulated from a model of the real target on the
other inputs, which absorbs the null inputs' association wherever it can. That model is fitted on one half of the rows,
and the trials use the other half: on its own rows, it would memorize the null inputs' real effects. For a numeric
target, one of that third gets a known slope. Linear regression and double machine learning with LightGBM estimate the
same effects.

simulated: known effects on the link scale, with weights, clusters, missing values, rare events and fixed effects.

questions: the ATE and the ATT of a confounded treatment, and the time that the methods of `analyze` take.
"""

import time
import warnings

import lightgbm
import numpy as np
import pandas as pd
import statsmodels.api as sm
from common import (
    create_estimator,
    create_parser,
    fit_quietly,
    format_duration,
    measure_seconds,
    print_header,
    print_row,
)
from scipy.special import expit
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from tables import add_table_options, load_selected_tables

# These were not used in designing the inference.
TABLES = ("quakes", "house_prices", "slid", "college", "nmes1988", "housing_sales", "pensions", "oj", "credit_card")
MAX_ROWS = 2000
# The size of a known slope, in standard errors of linear regression.
SLOPE_IN_STANDARD_ERRORS = 6
SIGNIFICANCE_LEVEL = 0.05
# The task, the row count and the name of each simulation.
SCENARIOS = [
    ("regression", 150, "plain"),
    ("binary", 400, "plain"),
    ("binary", 1000, "weights"),
    ("binary", 2000, "4% events"),
    ("regression", 1000, "missing values"),
    ("regression", 500, "20 clusters"),
    ("regression", 2000, "levels of 5 rows"),
    ("binary", 20_000, "plain"),
]
TIMED_ROW_COUNTS = (1000, 200_000)


def create_tree_model():
    return lightgbm.LGBMRegressor(n_estimators=100, num_leaves=12, verbose=-1, n_jobs=1)


def create_kernel_model(column_count):
    kernel = Nystroem(gamma=2 / column_count, n_components=200, random_state=0)
    return make_pipeline(QuantileTransformer(n_quantiles=100), kernel, Ridge(0.1))


def to_design_matrix(X):
    return pd.get_dummies(X, drop_first=True).to_numpy(float)


def has_identifiable_slope(X, name):
    """Return whether the input is numeric, has over two values, and is not a linear combination of the others."""
    if X[name].dtype.kind not in "if" or X[name].nunique() <= 2:
        return False
    covariates = to_design_matrix(X.drop(columns=name))
    r_squared = LinearRegression().fit(covariates, X[name]).score(covariates, X[name])
    return r_squared < 1 - 1e-6


def fit_linear_regression(X, y, name):
    """Return statsmodels' results with HC1 standard errors. The first coefficient is that of `name`."""
    covariates = sm.add_constant(to_design_matrix(X.drop(columns=name)))
    return sm.OLS(y, np.column_stack([X[name], covariates])).fit(cov_type="HC1")


def fit_double_machine_learning(X, y, name):
    """Return statsmodels' results for the regression of the out-of-fold residuals of `y` on those of `name`."""
    covariates = to_design_matrix(X.drop(columns=name))
    folds = KFold(5, shuffle=True, random_state=0)

    def compute_residuals(values):
        return values - cross_val_predict(create_tree_model(), covariates, values, cv=folds)

    input_residuals = compute_residuals(X[name].to_numpy(float))
    target_residuals = compute_residuals(y.astype(float))
    return sm.OLS(target_residuals, input_residuals).fit(cov_type="HC1")


def simulate_outcome(task, X, mean, residuals, null_inputs, rng):
    """Return y, and the true slope of each of `null_inputs` that has an identifiable one."""
    slope_inputs = [name for name in null_inputs if has_identifiable_slope(X, name)]
    true_slopes = dict.fromkeys(slope_inputs, 0.0)
    if task != "regression":
        y = (rng.random(len(X)) < mean.clip(0.01, 0.99)).astype(int)
        return y, true_slopes
    y = mean + residuals * rng.choice([-1, 1], len(X))
    if slope_inputs:
        [name] = rng.choice(slope_inputs, 1)
        true_slopes[name] = SLOPE_IN_STANDARD_ERRORS * fit_linear_regression(X, y - mean, name).bse[0]
        y = y + true_slopes[name] * X[name].to_numpy()
    return y, true_slopes


def evaluate_interval(low, high, true_slope):
    if np.isnan(low):
        return {"withheld": True}
    if true_slope:
        return {"withheld": False, "covered": low <= true_slope <= high, "detected": low > 0}
    return {"withheld": False, "rejected": not low <= 0 <= high}


def iter_trial_records(task, X, y, true_slopes, null_inputs, seed):
    """Yield a record for potentia's test of each null input, and for each method's interval of each slope."""
    model = fit_quietly(create_estimator(task, interpret=True, random_state=seed), X, y)
    effects = model.effects().groupby("input").first()
    q_values = model.inputs().q_value
    for name in null_inputs:
        if not true_slopes.get(name):
            yield {"method": "potentia", "significant": q_values[name] <= SIGNIFICANCE_LEVEL}
    for name, true_slope in true_slopes.items():
        intervals = {
            "potentia": effects.loc[name, ["ci_low", "ci_high"]] / effects["shift"][name],
            "Linear regression": fit_linear_regression(X, y, name).conf_int()[0],
            "Double machine learning": fit_double_machine_learning(X, y, name).conf_int()[0],
        }
        for method, (low, high) in intervals.items():
            yield {"method": method} | evaluate_interval(low, high, true_slope)


def iter_table_records(table, repeat_count, rng):
    """Yield the records of all trials on `table`, with each third of the inputs null in turn."""
    X = table.X.dropna()
    target = table.y[X.index]
    if table.task != "regression":
        target = target == table.y.max()
    target = target.to_numpy(float)
    shuffled_names = rng.permutation(X.columns).tolist()
    for offset in range(3):
        null_inputs = shuffled_names[offset::3]
        covariates = to_design_matrix(X.drop(columns=null_inputs))
        outcome_models = {"Smooth": create_kernel_model(covariates.shape[1]), "Trees": create_tree_model()}
        for model_name, outcome_model in outcome_models.items():
            fitting_rows, trial_rows = np.array_split(rng.permutation(len(X)), 2)
            mean = outcome_model.fit(covariates[fitting_rows], target[fitting_rows]).predict(covariates)
            residuals = target - mean
            for _ in range(repeat_count):
                rows = rng.permutation(trial_rows)[:MAX_ROWS]
                X_trial = X.iloc[rows].reset_index(drop=True)
                y, true_slopes = simulate_outcome(table.task, X_trial, mean[rows], residuals[rows], null_inputs, rng)
                seed = int(rng.integers(1000))
                for record in iter_trial_records(table.task, X_trial, y, true_slopes, null_inputs, seed):
                    yield {"outcome_model": model_name, "table": table.name} | record


def report_real_tables(arguments):
    rng = np.random.default_rng(0)
    records = []
    for table in load_selected_tables(arguments, TABLES):
        records.extend(iter_table_records(table, arguments.repeats, rng))
    results = pd.DataFrame(records).set_index(["outcome_model", "method", "table"]).astype(float)
    print_header(
        "Outcome",
        "Method",
        "Null effects with p ≤ 0.05",
        "On the worst table",
        "Known slopes covered",
        "Found",
        "No interval",
        "Null inputs significant",
    )
    for labels, group in results.groupby(["outcome_model", "method"], sort=False):
        rates = group.mean()
        max_rejection_rate = group["rejected"].groupby("table").mean().max()
        other_rates = rates[["covered", "detected", "withheld", "significant"]]
        print_row(*labels, rates["rejected"], max_rejection_rate, *other_rates, float_format=".1%")
    counts = results.xs("potentia", level="method").count()
    print(f"\n{counts.rejected} null effects, {counts.covered} known slopes and {counts.significant} null inputs")


def simulate_scenario(rng, task, row_count, scenario):
    """Return X, y and the keyword arguments of `fit`.

    `b` is a null input that depends nonlinearly on `a`. On the link scale, `c` has the slope 0.4 and `d` adds 0.5.
    """
    cluster_size = 25 if scenario == "20 clusters" else 5
    cluster = np.arange(row_count) // cluster_size
    a, b, c, d = rng.normal(size=(4, row_count))
    cluster_effect, cluster_shift = rng.normal(size=(2, cluster[-1] + 1))[:, cluster]
    X = pd.DataFrame({"a": a, "b": np.exp((np.abs(a) + b) / 2), "c": c + a / 2, "d": (d + a > 0.5).astype(int)})
    intercept = -4.5 if scenario == "4% events" else -1
    linear_predictor = 0.8 * np.abs(a) + 0.4 * X.c + 0.5 * X.d + intercept
    fit_arguments = {}
    if scenario == "weights":
        fit_arguments["sample_weight"] = rng.exponential(size=row_count) + 0.1
    elif scenario == "missing values":
        X["c"] = X.c.mask(rng.random(row_count) < 0.3)
    elif scenario == "20 clusters":
        X["b"] += cluster_shift
        linear_predictor += cluster_effect
        fit_arguments["groups"] = cluster
    elif scenario == "levels of 5 rows":
        X["b"] += cluster_effect
        X["cluster"] = [f"u{index}" for index in cluster]
        linear_predictor += cluster_effect
    if task == "regression":
        y = linear_predictor + (rng.exponential(size=row_count) - 1) * (1 + X.d)
    else:
        y = (rng.random(row_count) < expit(linear_predictor)).astype(int)
    return X, y, fit_arguments


def report_simulations(arguments):
    rng = np.random.default_rng(0)
    true_effects = pd.Series({"b": 0, "c": 0.4, "d": 0.5})
    print_header("Design", "Task", "Rows", "Intervals that cover", "Null p ≤ 0.05", "False nonlinearity", "False pair")
    for task, row_count, scenario in SCENARIOS:
        results = []
        for seed in range(15 * arguments.repeats):
            X, y, fit_arguments = simulate_scenario(rng, task, row_count, scenario)
            model = create_estimator(task, interpret=True, random_state=seed).fit(X, y, **fit_arguments)
            effects = model.effects(scale="link", steps={"b": 1, "c": 1})
            effects = effects.groupby("input").first().loc[true_effects.index]
            inputs = model.inputs()
            coverage = true_effects.between(effects.ci_low, effects.ci_high).mean()
            has_false_effect = inputs.p_value["b"] <= SIGNIFICANCE_LEVEL
            has_false_nonlinearity = not inputs.linear["c"]
            has_false_interaction = len(model.interactions()) > 0
            results.append([coverage, has_false_effect, has_false_nonlinearity, has_false_interaction])
        print_row(scenario, task, f"{row_count:,}", *np.mean(results, axis=0), float_format=".0%")


def simulate_confounded_treatment(rng, row_count):
    """Return X with the treatment `t`, y, and the true effect for each value of `among`."""
    X = pd.DataFrame(rng.normal(size=(row_count, 8))).add_prefix("x")
    X["site"] = rng.integers(0, 3, row_count)
    propensity_logit = 0.6 * X.x0 * X.x1 + 0.6 * np.abs(X.x2) - 1
    row_effects = 0.5 + 0.4 * np.abs(X.x2)
    X["t"] = (rng.random(row_count) < expit(propensity_logit)).astype(int)
    y = 0.5 * propensity_logit + np.sin(X.x3) + X.t * row_effects + rng.normal(size=row_count)
    true_effects = {"all": row_effects.mean(), "treated": row_effects[X.t == 1].mean()}
    return X, y, true_effects


def report_treatment_effects(rng, trial_count):
    records = []
    for seed in range(trial_count):
        X, y, true_effects = simulate_confounded_treatment(rng, 1500)
        analysis = create_estimator("regression", random_state=seed).fit(X, y).analyze(X, y)
        regression_effect = fit_linear_regression(X, y.to_numpy(), "t").params[0]
        for among, true_effect in true_effects.items():
            estimate = analysis.effect("t", among=among).iloc[0]
            records.append(
                {
                    "among": among,
                    "covered": estimate.ci_low <= true_effect <= estimate.ci_high,
                    "squared_error": (estimate.effect - true_effect) ** 2,
                    "regression_squared_error": (regression_effect - true_effect) ** 2,
                }
            )
    print_header("Among", "Intervals that cover", "Root mean squared error", "Of linear regression")
    for among, means in pd.DataFrame(records).groupby("among").mean().iterrows():
        print_row(among, f"{means.covered:.0%}", np.sqrt(means.squared_error), np.sqrt(means.regression_squared_error))


def report_analysis_times(rng):
    queries = {
        "Another population": lambda analysis: analysis.effect("t", among="treated"),
        "By subgroup": lambda analysis: analysis.effect("t", by="site"),
        "`balance`": lambda analysis: analysis.balance("t"),
        "`modifiers`": lambda analysis: analysis.modifiers("t"),
        "`test`": lambda analysis: analysis.test(["x4", "x5"]),
        "Another input": lambda analysis: analysis.effect("x3", step=0.5),
    }
    print_header("Rows", "`fit`", "`analyze` and one effect", *queries)
    for row_count in TIMED_ROW_COUNTS:
        X, y, _ = simulate_confounded_treatment(rng, row_count)
        model = create_estimator("regression", interpret=True)
        fit_seconds = measure_seconds(model.fit, X, y)
        start = time.perf_counter()
        analysis = model.analyze(X, y)
        analysis.effect("t")
        first_effect_seconds = time.perf_counter() - start
        query_seconds = [measure_seconds(query, analysis) for query in queries.values()]
        print_row(f"{row_count:,}", *map(format_duration, [fit_seconds, first_effect_seconds, *query_seconds]))


def report_analysis(arguments):
    rng = np.random.default_rng(0)
    report_treatment_effects(rng, 30 * arguments.repeats)
    report_analysis_times(rng)


PARTS = {"real": report_real_tables, "simulated": report_simulations, "questions": report_analysis}


def main():
    warnings.filterwarnings("ignore", "The design matrix is rank-deficient")
    parser = create_parser(__doc__, PARTS)
    add_table_options(parser)
    parser.add_argument("--repeats", type=int, default=4, help="a factor on the number of trials")
    arguments = parser.parse_args()
    for part in arguments.part:
        PARTS[part](arguments)


if __name__ == "__main__":
    main()
