"""The cost of noise inputs on real tables, and the recovery of the true inputs among noise inputs.

    python benchmarks/decoys.py [--part loss recovery] [--folder DIR] [--table NAME...] [--repeats 3]

`loss` adds 100 noise inputs and gives the increase in test loss. `recovery` simulates k true inputs among 100 columns,
and gives the fraction of them that is among the k largest `feature_importances_`.
"""

import numpy as np
import pandas as pd
from common import compute_geometric_mean, create_estimator, create_parser, fit_quietly, print_header, print_row
from peers import LightGBM
from tables import SMALL_TABLES, add_table_options, load_selected_tables
from threadpoolctl import threadpool_limits

COLUMN_COUNT = 100
MODEL_FACTORIES = (create_estimator, LightGBM)
# Name: the number of true inputs, and the signal as a function of their values, of shape (n_true_inputs, n_rows).
PROBLEMS = {
    "Lines of falling strength": (8, lambda x: 0.8 ** np.arange(8) @ x),
    "Bends": (5, lambda x: np.abs(x[0]) + np.sin(2 * x[1]) + np.tanh(2 * x[2]) + 0.4 * x[3] ** 2 + np.exp(x[4] / 2)),
    "Steps": (5, lambda x: (x.T > [-1, -0.5, 0, 0.5, 1]).sum(axis=1)),
    "Products with main effects": (5, lambda x: x[0] * (1 + x[1]) + x[2] * (1 + (x[3] > 0)) + 0.5 * x[4]),
    "Products alone": (4, lambda x: x[0] * x[1] + x[2] * x[3]),
}


def compute_mean_losses(table, split_count):
    """Return the mean test losses of potentia and of LightGBM."""
    mean_losses = []
    for create_model in MODEL_FACTORIES:
        losses = [table.compute_test_loss(create_model(table.task), split) for split in table.iter_splits(split_count)]
        mean_losses.append(np.mean(losses))
    return mean_losses


def print_loss_ratios(name, potentia_ratio, lightgbm_ratio, ratio_between_models):
    print_row(name, f"{potentia_ratio - 1:+.1%}", f"{lightgbm_ratio - 1:+.1%}", ratio_between_models)


def report_loss_increase(arguments):
    print_header("Table", "Rise in loss: potentia", "LightGBM", "Loss among decoys, potentia over LightGBM")
    ratios_by_table = []
    for table in load_selected_tables(arguments, SMALL_TABLES):
        potentia_clean, lightgbm_clean = compute_mean_losses(table, arguments.repeats)
        potentia_noisy, lightgbm_noisy = compute_mean_losses(table.add_noise_inputs(), arguments.repeats)
        ratios = [potentia_noisy / potentia_clean, lightgbm_noisy / lightgbm_clean, potentia_noisy / lightgbm_noisy]
        ratios_by_table.append(ratios)
        print_loss_ratios(table.name, *ratios)
    print_loss_ratios("Geometric mean", *map(compute_geometric_mean, np.transpose(ratios_by_table)))


def compute_recalls(problem, task, row_count, seed):
    """Return the fraction of the true inputs that potentia ranks first, and that LightGBM does by gain.

    All columns have a correlation of 0.2, and the signal has twice the variance of the noise.
    """
    true_count, compute_signal = PROBLEMS[problem]
    rng = np.random.default_rng(seed)
    X = 0.8**0.5 * rng.normal(size=(row_count, COLUMN_COUNT)) + 0.2**0.5 * rng.normal(size=(row_count, 1))
    true_indices = rng.choice(COLUMN_COUNT, true_count, replace=False)
    signal = compute_signal(X[:, true_indices].T)
    y = signal / signal.std() + 0.5**0.5 * rng.normal(size=row_count)
    if task == "binary":
        y = y > np.median(y)
    recalls = []
    for create_model in MODEL_FACTORIES:
        model = fit_quietly(create_model(task), pd.DataFrame(X), y)
        top_indices = np.argsort(-model.feature_importances_)[:true_count]
        recalls.append(np.isin(top_indices, true_indices).mean())
    return recalls


def report_recovery(arguments):
    print_header("Signal", "Target", "True inputs found: potentia", "LightGBM")
    recalls_by_problem = []
    for problem in PROBLEMS:
        for task in ("regression", "binary"):
            recalls = [compute_recalls(problem, task, arguments.rows, seed) for seed in range(arguments.repeats)]
            mean_recalls = np.mean(recalls, axis=0)
            recalls_by_problem.append(mean_recalls)
            print_row(problem, task, *mean_recalls, float_format=".0%")
    print_row("Mean", "", *np.mean(recalls_by_problem, axis=0), float_format=".0%")


PARTS = {"loss": report_loss_increase, "recovery": report_recovery}


def main():
    parser = create_parser(__doc__, PARTS)
    add_table_options(parser)
    parser.add_argument("--repeats", type=int, default=3, help="splits of a small table, and draws of a problem")
    parser.add_argument("--rows", type=int, default=800, help="the row count of a synthetic problem")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for part in arguments.part:
            PARTS[part](arguments)


if __name__ == "__main__":
    main()
