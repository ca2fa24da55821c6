"""Test loss and first-layer potentiality under `Neutralized`, as ratios to plain training's.

    python benchmarks/rule_strength.py [--folder DIR | --fresh] [--table NAME...] [--gamma 0.01 0.1]

Each fit has five members and uses the table's first split. A cell is the ratio of the losses and, in brackets, that of
the potentialities. The last row has the geometric mean of the first and the median of the second.
"""

import numpy as np
from common import compute_geometric_mean, create_estimator, create_parser, print_header, print_row
from tables import SMALL_TABLES, add_table_options, load_selected_tables

from potentia import Neutralized, measures

MEMBER_COUNT = 5


def measure_fit(table, rule):
    """Return the test loss and the members' mean potentiality of the first layer."""
    split = next(table.iter_splits())
    model = create_estimator(table.task, potentiality=rule, n_estimators=MEMBER_COUNT)
    test_loss = table.compute_test_loss(model, split)
    first_layers = [model.weights(member)[0] for member in range(MEMBER_COUNT)]
    return np.array([test_loss, measures.synchronic_potentiality(first_layers).mean()])


def format_ratios(loss_ratio, potentiality_ratio):
    return f"{loss_ratio:.3f} ({potentiality_ratio:.2f})"


def main():
    parser = create_parser(__doc__)
    add_table_options(parser)
    parser.add_argument("--gamma", type=float, nargs="+", default=[0.01, 0.05, 0.1, 0.2, 0.4], help="gamma_diachronic")
    arguments = parser.parse_args()
    print_header("Table", *(f"γ = {gamma:g}" for gamma in arguments.gamma))
    ratios_by_table = []
    for table in load_selected_tables(arguments, SMALL_TABLES):
        plain_results = measure_fit(table, None)
        ratios = [measure_fit(table, Neutralized(gamma_diachronic=gamma)) / plain_results for gamma in arguments.gamma]
        ratios_by_table.append(ratios)
        print_row(table.name, *(format_ratios(*pair) for pair in ratios))
    by_gamma = np.transpose(ratios_by_table, (1, 2, 0))
    summaries = [
        format_ratios(compute_geometric_mean(losses), np.median(potentialities)) for losses, potentialities in by_gamma
    ]
    print_row("All", *summaries)


if __name__ == "__main__":
    main()
