"""CPU time of a default fit beside CatBoost's, LightGBM's and EBM's, on one core.

    python benchmarks/speed_fit.py [--folder DIR | --fresh] [--table NAME...] [--ebm-rows 700]

All fit the training rows of each table's first split. A whole fit includes the inference, and training alone is
`interpret=False`. A peer's column is its time over that of the whole fit and, in brackets, over that of training alone.
"""

import numpy as np
import pandas as pd
from common import (
    compute_geometric_mean,
    create_estimator,
    create_parser,
    fit_quietly,
    format_duration,
    measure_cpu_seconds,
    print_header,
    print_row,
)
from peers import PEER_FACTORIES, PEER_TITLES
from tables import add_table_options, load_selected_tables
from threadpoolctl import threadpool_limits

TIMED_PEERS = ("catboost", "lightgbm", "ebm")


def measure_fits(task, X, y, max_ebm_rows):
    """Return the CPU seconds of potentia's "whole" fit, of its "training" alone, and of each peer's fit."""
    seconds = {}
    for name, interpret in (("whole", True), ("training", False)):
        model = create_estimator(task, interpret=interpret)
        # The minimum of two fits excludes loading the compiled engine.
        seconds[name] = measure_cpu_seconds(fit_quietly, model, X, y, repeat_count=2)
    for peer in TIMED_PEERS:
        if peer == "ebm" and len(y) > max_ebm_rows:
            seconds[peer] = np.nan
        else:
            seconds[peer] = measure_cpu_seconds(fit_quietly, PEER_FACTORIES[peer](task), X, y)
    return seconds


def format_ratios(seconds, peer):
    """Format the peer's time over potentia's, as geometric means over the rows of `seconds` in which it ran."""
    seconds = seconds.dropna(subset=peer)
    if seconds.empty:
        return ""
    whole_ratio = compute_geometric_mean(seconds[peer] / seconds["whole"])
    training_ratio = compute_geometric_mean(seconds[peer] / seconds["training"])
    return f"{whole_ratio:.2f} ({training_ratio:.2f})"


def print_times(label, row_count_text, seconds_by_table):
    """Print one row with the geometric means of the results of `measure_fits`."""
    seconds = pd.DataFrame(seconds_by_table)
    durations = [format_duration(compute_geometric_mean(seconds[name])) for name in ("whole", "training")]
    print_row(label, row_count_text, *durations, *(format_ratios(seconds, peer) for peer in TIMED_PEERS))


def main():
    parser = create_parser(__doc__)
    add_table_options(parser)
    parser.add_argument("--ebm-rows", type=int, default=700, help="EBM, which takes minutes, skips larger tables")
    arguments = parser.parse_args()
    print_header("Table", "Training rows", "Whole fit", "Training alone", *(PEER_TITLES[peer] for peer in TIMED_PEERS))
    seconds_by_table = []
    for table in load_selected_tables(arguments):
        split = next(table.iter_splits())
        with threadpool_limits(1):
            seconds = measure_fits(table.task, split.X_train, split.y_train, arguments.ebm_rows)
        seconds_by_table.append(seconds)
        print_times(table.name, f"{len(split.y_train):,}", [seconds])
    print_times("Geometric mean", "", seconds_by_table)


if __name__ == "__main__":
    main()
