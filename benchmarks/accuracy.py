"""Test loss of the default model beside CatBoost, LightGBM, EBM and a linear model, on real tables.

    python benchmarks/accuracy.py [--folder DIR | --fresh] [--table NAME...] [--seeds 3] [--refit] [--ebm]

The loss is the root mean squared error or the log loss on 30% of the rows, averaged over three splits of a table
under 3,000 rows. potentia's is also averaged over its seeds. If DIR has a peers.csv (name, seed, peer, loss), its
losses are used instead of fitting the peers, unless --refit is set.
"""

import numpy as np
import pandas as pd
from common import compute_geometric_mean, create_estimator, create_parser, print_header, print_row
from peers import PEER_FACTORIES, PEER_TITLES
from tables import add_table_options, load_selected_tables, read_stored_losses
from threadpoolctl import threadpool_limits


def compute_mean_losses(table, stored_losses, arguments):
    """Return each model's mean test loss over the splits. It is NaN for a peer that lacks a split."""
    losses_by_split = []
    for split in table.iter_splits():
        models = [create_estimator(table.task, random_state=split.seed + offset) for offset in range(arguments.seeds)]
        losses = {"potentia": np.mean([table.compute_test_loss(model, split) for model in models])}
        for peer, create_peer in PEER_FACTORIES.items():
            key = (table.name, split.seed, peer)
            if key in stored_losses:
                losses[peer] = stored_losses[key]
            elif peer != "ebm" or arguments.ebm:
                losses[peer] = table.compute_test_loss(create_peer(table.task), split)
        losses_by_split.append(losses)
    return pd.DataFrame(losses_by_split).mean(skipna=False)


def print_losses(tables, losses):
    """Print the results. `losses` has a row for each table and a column for each model."""
    ratios = losses.drop(columns="potentia").rdiv(losses["potentia"], axis=0).dropna(axis=1, how="all")
    peers = [peer for peer in PEER_FACTORIES if peer in ratios]
    print("A peer's column is potentia's test loss over the peer's, so below 1 potentia is better.")
    print_header("Table", "Rows", "Inputs", "Loss", *(PEER_TITLES[peer] for peer in peers))
    for table in tables:
        loss_text = np.format_float_positional(losses["potentia"][table.name], 4, fractional=False, trim="-")
        print_row(table.name, f"{len(table.y):,}", table.X.shape[1], loss_text, *ratios.loc[table.name, peers])
    print_row("Geometric mean", "", "", "", *(compute_geometric_mean(ratios[peer].dropna()) for peer in peers))
    print_row("Worst table", "", "", "", *(f"{ratios[peer].max():.3f} ({ratios[peer].idxmax()})" for peer in peers))


def main():
    parser = create_parser(__doc__)
    add_table_options(parser)
    parser.add_argument("--seeds", type=int, default=3, help="the number of potentia's fits on each split")
    parser.add_argument("--refit", action="store_true", help="ignore stored losses")
    parser.add_argument("--ebm", action="store_true", help="fit EBM where no loss is stored, which can take hours")
    arguments = parser.parse_args()
    tables = load_selected_tables(arguments)
    stored_losses = {} if arguments.refit else read_stored_losses(arguments.directory)
    with threadpool_limits(1):
        losses = {table.name: compute_mean_losses(table, stored_losses, arguments) for table in tables}
    print_losses(tables, pd.DataFrame(losses).T)


if __name__ == "__main__":
    main()
