"""Time of `potentia.read_table` beside `pandas.read_csv` on clean files.

python benchmarks/read_csv.py [--megabytes 1000] [--repeats 3]
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import create_parser

from potentia import read_table

BLOCK_ROW_COUNT = 50_000
REGIONS = np.array(["north", "south", "east", "west", "centre", "islands", "abroad"])


def generate_numeric_block(rng, first_row):
    """Return 20 float columns."""
    return pd.DataFrame(rng.normal(size=(BLOCK_ROW_COUNT, 20)).round(5)).add_prefix("measure_")


def generate_mixed_block(rng, first_row):
    """Return 10 float columns, 5 integer columns with 2% missing values, and 5 categorical columns."""
    block = generate_numeric_block(rng, first_row).iloc[:, :10]
    for index in range(5):
        counts = pd.Series(rng.poisson(20, BLOCK_ROW_COUNT), dtype="Int64")
        block[f"count_{index}"] = counts.mask(rng.random(BLOCK_ROW_COUNT) < 0.02)
        block[f"region_{index}"] = rng.choice(REGIONS, BLOCK_ROW_COUNT)
    return block


def generate_record_block(rng, first_row):
    """Return a mixed block with a unique key and a timestamp, which pandas leaves as text and `read_table` parses."""
    row_indices = np.arange(first_row, first_row + BLOCK_ROW_COUNT)
    timestamps = pd.Timestamp("2020-01-01") + pd.to_timedelta(row_indices * 7, "s")
    keys = [f"case-{index}" for index in row_indices]
    return generate_mixed_block(rng, first_row).assign(key=keys, time=timestamps)


BLOCK_GENERATORS = {"numbers": generate_numeric_block, "mixed": generate_mixed_block, "records": generate_record_block}


def write_blocks(path, generate_block, megabytes):
    """Write blocks as CSV until the file has at least `megabytes`."""
    rng = np.random.default_rng(0)
    first_row = 0
    with path.open("w", newline="") as stream:
        while stream.tell() < megabytes * 1e6:
            generate_block(rng, first_row).to_csv(stream, index=False, header=first_row == 0)
            first_row += BLOCK_ROW_COUNT


def measure_reader(read, path):
    """Return the wall-clock seconds and the CPU seconds, summed over cores, of `read(path)`."""
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    read(path)
    return time.perf_counter() - wall_start, time.process_time() - cpu_start


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print(f"{'file':<10}{'pandas (s)':>12}{'potentia (s)':>14}{'ratio':>8}{'CPU ratio':>11}")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "table.csv"
        for name, generate_block in BLOCK_GENERATORS.items():
            write_blocks(path, generate_block, arguments.megabytes)
            runs = [
                [measure_reader(read, path) for read in (pd.read_csv, read_table)] for _ in range(arguments.repeats)
            ]
            pandas_seconds, potentia_seconds = np.min(runs, axis=0)
            wall_ratio, cpu_ratio = potentia_seconds / pandas_seconds
            print(
                f"{name:<10}{pandas_seconds[0]:>12.2f}{potentia_seconds[0]:>14.2f}{wall_ratio:>8.2f}{cpu_ratio:>11.2f}"
            )


if __name__ == "__main__":
    main()
