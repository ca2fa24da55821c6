"""The stability of the inputs' ranking across seeds.

    python benchmarks/stability.py [--folder DIR] [--table NAME...] [--seeds 10]

All rows of each table are fitted with every seed. The figure is Spearman's correlation of `feature_importances_`
between two seeds, among the ten inputs of greatest mean importance, over all pairs of seeds.
"""

import numpy as np
import pandas as pd
from common import create_estimator, create_parser, fit_quietly, print_header, print_row
from tables import SMALL_TABLES, add_table_options, load_selected_tables

TOP_INPUT_COUNT = 10


def compute_rank_correlations(table, seed_count):
    """Return the rank correlation of the top inputs' importances for each pair of seeds."""
    importances_by_seed = []
    for seed in range(seed_count):
        model = fit_quietly(create_estimator(table.task, random_state=seed), table.X, table.y)
        importances_by_seed.append(model.feature_importances_)
    importances = pd.DataFrame(importances_by_seed)
    top_inputs = importances.mean().nlargest(TOP_INPUT_COUNT).index
    correlation_matrix = importances[top_inputs].T.corr("spearman").to_numpy()
    return correlation_matrix[np.triu_indices(seed_count, 1)]


def main():
    parser = create_parser(__doc__)
    add_table_options(parser)
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    print_header("Table", "Inputs", "Mean rank correlation", "Worst pair of seeds")
    mean_correlations = []
    for table in load_selected_tables(arguments, SMALL_TABLES):
        correlations = compute_rank_correlations(table, arguments.seeds)
        mean_correlations.append(correlations.mean())
        print_row(table.name, table.X.shape[1], correlations.mean(), correlations.min())
    print_row("Mean", "", np.mean(mean_correlations), "")


if __name__ == "__main__":
    main()
