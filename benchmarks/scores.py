"""The loss that `scores()` reports for a random half of each table, beside the loss on the other half.

    python benchmarks/scores.py DIR [--splits 1] [--table NAME]...

DIR holds NAME.csv.gz for each table, and index.csv with the columns name, target and task.
Each half is fitted in turn, so that an easy half and a hard half cancel in the mean ratio.
"""

from pathlib import Path

import numpy as np
from common import (
    compute_geometric_mean,
    compute_loss,
    create_estimator,
    create_parser,
    fit_quietly,
    print_header,
    print_row,
)
from tables import iter_directory_tables

MAX_ROWS = 12_000


def compute_losses(table, train_indices, test_indices, seed):
    """Return the reported loss and the test loss."""
    model = create_estimator(table.task, random_state=seed, interpret=True)
    fit_quietly(model, table.X.iloc[train_indices], table.y.iloc[train_indices])
    test_loss = compute_loss(table.task, model, table.X.iloc[test_indices], table.y.iloc[test_indices])
    return model.scores().loss["potentia"], test_loss


def main():
    parser = create_parser(__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--table", action="append")
    arguments = parser.parse_args()
    print_header("Table", "Reported", "Fresh", "Ratio")
    ratios = []
    for table in iter_directory_tables(arguments.directory, arguments.table):
        loss_pairs = []
        for seed in range(arguments.splits):
            row_indices = np.random.default_rng(seed).permutation(len(table.y))[:MAX_ROWS]
            first_half, second_half = np.array_split(row_indices, 2)
            loss_pairs.append(compute_losses(table, first_half, second_half, seed))
            loss_pairs.append(compute_losses(table, second_half, first_half, seed))
        reported_loss, test_loss = map(compute_geometric_mean, np.transpose(loss_pairs))
        ratios.append(reported_loss / test_loss)
        print_row(table.name, f"{reported_loss:.4g}", f"{test_loss:.4g}", ratios[-1])
    print_row("Geometric mean", "", "", compute_geometric_mean(ratios))


if __name__ == "__main__":
    main()
