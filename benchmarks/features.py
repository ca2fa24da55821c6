"""Wall-clock time of a fitted model's methods, on small, long and wide tables, and with many classes or levels.

    python benchmarks/features.py [--part NAME...] [--scale 0.01]

`explain` and `potentia predict` take all rows of the table, the latter from CSV to CSV as a whole process.
A warm-up on a tiny table keeps imports and compilation out of the other times.
"""

import tempfile
from pathlib import Path

from common import (
    create_estimator,
    create_parser,
    fit_quietly,
    format_duration,
    measure_seconds,
    print_header,
    print_row,
    run_cli,
)
from synthetic import generate_mixed_table

import potentia

# The arguments of `generate_mixed_table`.
TABLE_SHAPES = {
    "small": {"row_count": 1000, "column_count": 10},
    "long": {"row_count": 200_000, "column_count": 30},
    "wide": {"row_count": 2000, "column_count": 500},
    "classes": {"row_count": 10_000, "column_count": 20, "class_count": 50},
    "levels": {"row_count": 50_000, "column_count": 9, "level_count": 2000},
}
MIN_ROW_COUNT = 300


def measure_operations(X, y):
    """Return the seconds of each operation, by name."""
    task = "binary" if y.nunique() == 2 else "multiclass"
    model = create_estimator(task, interpret=True, n_jobs=-1)
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(directory, "model.npz")
        table_path = Path(directory, "table.csv")
        predictions_path = Path(directory, "predictions.csv")
        X.to_csv(table_path, index=False)
        return {
            "fit": measure_seconds(fit_quietly, model, X, y),
            "explain": measure_seconds(model.explain, X),
            "summary": measure_seconds(model.summary),
            "report": measure_seconds(model.report, Path(directory, "report.html")),
            "save": measure_seconds(model.save, model_path),
            "load": measure_seconds(potentia.load, model_path),
            "potentia predict": measure_seconds(run_cli, "predict", model_path, table_path, "--out", predictions_path),
        }


def describe_shape(shape):
    description = f"{shape['row_count']:,} × {shape['column_count']}"
    if "class_count" in shape:
        description += f", {shape['class_count']:,} classes"
    if "level_count" in shape:
        description += f", {shape['level_count']:,} levels"
    return description


def main():
    parser = create_parser(__doc__, TABLE_SHAPES)
    parser.add_argument("--scale", type=float, default=1, help="a factor on the row counts, for a quick run")
    arguments = parser.parse_args()
    warm_up_seconds = measure_operations(*generate_mixed_table(200, 7))
    print_header("Table", *(f"`{operation}`" for operation in warm_up_seconds))
    for part in arguments.part:
        shape = dict(TABLE_SHAPES[part])
        shape["row_count"] = max(round(shape["row_count"] * arguments.scale), MIN_ROW_COUNT)
        seconds = measure_operations(*generate_mixed_table(**shape))
        print_row(describe_shape(shape), *map(format_duration, seconds.values()))


if __name__ == "__main__":
    main()
