"""Wall-clock time of both studies, report included, on their stand-ins and on the tables of features.py.

python benchmarks/speed_studies.py [--part NAME...]
"""

import tempfile
from functools import partial

from common import create_parser, format_duration, measure_seconds, print_header, print_row
from features import TABLE_SHAPES
from synthetic import generate_mixed_table

from potentia.studies import reproduce

STUDIES = ("joint", "neutralized")


def measure_study(study, table):
    """Return the seconds that `study` takes. `table` is (X, y), or empty for the synthetic stand-in."""
    with tempfile.TemporaryDirectory() as output_directory:
        return measure_seconds(partial(reproduce, n_jobs=-1), study, output_directory, *table)


def main():
    arguments = create_parser(__doc__, ["stand-in", *TABLE_SHAPES]).parse_args()
    print_header("Table", *(f"`{study}`" for study in STUDIES))
    for name in arguments.part:
        table = generate_mixed_table(**TABLE_SHAPES[name]) if name in TABLE_SHAPES else ()
        print_row(name, *(format_duration(measure_study(study, table)) for study in STUDIES))


if __name__ == "__main__":
    main()
