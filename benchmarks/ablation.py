"""The contribution of the potentiality rule to the default method's accuracy.

    python benchmarks/ablation.py [--part clean decoys] [--folder DIR] [--table NAME...] [--splits 3]

Each variant changes the candidate configurations in one respect. Selection runs as usual, on the same folds and seeds.

- Weight decay: no potentiality, and each configuration is tried at 1/4, 1, 4 and 16 times its weight decay.
- β = 0: the potentiality has its full strength from the first step. The strengths are not tuned again.

The figures are test losses divided by the default's, so above 1 the default is better. `decoys` adds 100 noise inputs.
"""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
from common import compute_geometric_mean, create_estimator, create_parser, print_header, print_row
from sklearn.base import clone
from tables import SMALL_TABLES, add_table_options, load_selected_tables

from potentia.training.defaults import build_candidate_configs
from potentia.training.selective import Selective

DECAY_FACTORS = (0.25, 1, 4, 16)


def keep_config(config):
    return [config]


def build_weight_decay_configs(config):
    # A rule of zero strength multiplies by 1, and keeps the schedule of steps and validations unchanged.
    plain_config = replace(config, rule=Selective(config.rule.feature_offsets, 0, 0, 0), reserved_member_count=0)
    return [
        replace(plain_config, name=f"{config.name} {factor}", weight_decay=factor * config.weight_decay)
        for factor in DECAY_FACTORS
    ]


def build_constant_strength_configs(config):
    return [replace(config, rule=clone(config.rule).set_params(beta=0))]


# A variant maps a default configuration to the configurations that replace it.
VARIANTS = {"Weight decay": build_weight_decay_configs, "β = 0": build_constant_strength_configs}
PART_TITLES = {"clean": "Clean table", "decoys": "Among decoys"}


def compute_mean_loss(table, variant, split_count):
    """Return the mean test loss of a fit that selects among the configurations of `variant`."""

    def build_variant_configs(*arguments, **keywords):
        default_configs = build_candidate_configs(*arguments, **keywords)
        return [config for default_config in default_configs for config in variant(default_config)]

    with patch("potentia.estimators.pipeline.build_candidate_configs", side_effect=build_variant_configs) as mock:
        losses = [
            table.compute_test_loss(create_estimator(table.task), split) for split in table.iter_splits(split_count)
        ]
    assert mock.called, "`fit` no longer calls the patched `build_candidate_configs`."
    return np.mean(losses)


def main():
    parser = create_parser(__doc__, PART_TITLES)
    add_table_options(parser)
    parser.add_argument("--splits", type=int, default=3, help="the number of splits of a small table")
    arguments = parser.parse_args()
    clean_tables = load_selected_tables(arguments, SMALL_TABLES)
    for part in arguments.part:
        print_header(PART_TITLES[part], *VARIANTS)
        ratios_by_table = []
        for clean_table in clean_tables:
            table = clean_table.add_noise_inputs() if part == "decoys" else clean_table
            default_loss = compute_mean_loss(table, keep_config, arguments.splits)
            ratios = [
                compute_mean_loss(table, variant, arguments.splits) / default_loss for variant in VARIANTS.values()
            ]
            ratios_by_table.append(ratios)
            print_row(table.name, *ratios)
        print_row("Geometric mean", *map(compute_geometric_mean, np.transpose(ratios_by_table)))


if __name__ == "__main__":
    main()
