"""Run one study: validate its arguments, train its networks, and write its report, tables and summary."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
from numpy.typing import ArrayLike

from potentia import __version__
from potentia.errors import InputError, require_number
from potentia.estimators import PotentialityClassifier
from potentia.io.atomic_write import Writer, write_all_atomically
from potentia.networks.rules import Rule
from potentia.reporting.html.rendering import write_page
from potentia.reporting.tables.csv import write_csv
from potentia.reporting.text.layout import wrap_text
from potentia.studies import claims, figures, joint, joint_claims, neutralized, neutralized_claims, protocol, standins
from potentia.studies.claims import Claim
from potentia.studies.protocol import StudyData, TableGenerator
from potentia.training.parameters import check_parameters
from potentia.training.presets import PRESETS


class Experiment(Protocol):
    """The results of either study."""

    @property
    def table(self) -> pd.DataFrame:
        """The main table, written as results.csv."""

    @property
    def extra_tables(self) -> dict[str, pd.DataFrame]:
        """Further tables, by file name."""

    @property
    def description(self) -> str:
        """The settings that were run, as text."""


@dataclass(frozen=True)
class Study[ExperimentT: Experiment]:
    """The steps, limits and output files of one study."""

    title: str
    generate_standin: TableGenerator
    build_rule: Callable[[Mapping[str, object]], Rule]
    run_experiment: Callable[[StudyData, Mapping[str, object], int | None, int | None], ExperimentT]
    build_claims: Callable[[ExperimentT, StudyData], list[Claim]]
    build_report_tables: Callable[[ExperimentT, StudyData], dict[str, pd.DataFrame]]
    draw_figures: Callable[[ExperimentT, StudyData], dict[str, object]]
    # These two keep a study to about a minute of CPU time.
    default_seed_count: int
    max_rows: int
    filenames: tuple[str, ...]


STUDIES: dict[str, Study[Any]] = {
    "joint": Study(
        title="Potential joint information maximization",
        generate_standin=standins.joint_table,
        build_rule=joint.build_rule,
        run_experiment=joint.run_experiment,
        build_claims=joint_claims.build_claims,
        build_report_tables=joint_claims.build_report_tables,
        draw_figures=figures.draw_joint_figures,
        default_seed_count=20,
        max_rows=4 * standins.ROW_COUNT,
        filenames=("report.html", "results.csv", "claims.csv"),
    ),
    "neutralized": Study(
        title="Neutralized synchronic and diachronic potentiality",
        generate_standin=standins.neutralized_table,
        build_rule=neutralized.build_rule,
        run_experiment=neutralized.run_experiment,
        build_claims=neutralized_claims.build_claims,
        build_report_tables=neutralized_claims.build_report_tables,
        draw_figures=figures.draw_neutralized_figures,
        default_seed_count=12,
        max_rows=standins.ROW_COUNT,
        filenames=("report.html", "results.csv", "claims.csv", "strengths.csv"),
    ),
}


@dataclass(frozen=True)
class StudyPlan:
    """A study's validated arguments and its data."""

    name: str
    data: StudyData
    rule_options: Mapping[str, object]
    max_iter: int
    n_jobs: int | None


def reproduce(
    study: str,
    out: str | PathLike[str],
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    *,
    seeds: int | None = None,
    max_iter: int | None = None,
    **options: object,
) -> str:
    """Run the experiment of one of Kamimura's two publications, and test its claims.

    Parameters
    ----------
    study : {"joint", "neutralized"}
        The 2016 paper on joint information, or the slides on neutralized potentiality.
    out : str or path-like
        The output directory, which is created if necessary. It receives ``report.html``, ``results.csv``,
        ``claims.csv`` and, for "neutralized", ``strengths.csv``. docs/papers.md describes their columns.
    X : DataFrame or array-like of shape (n_rows, n_columns), optional
        The inputs. By default each seed generates a synthetic stand-in for the work's data.
    y : array-like of shape (n_rows,), optional
        The target, which is required with `X`. More than two classes become the most frequent class against the
        others, and a continuous target is split at its median.
    seed : int, default=0
        Selects the block of seeds: the repetitions use ``range(seed * seeds, (seed + 1) * seeds)``.
    n_jobs : int, optional
        The number of processes, or -1 for one per core. The result does not depend on it.
    seeds : int, optional
        The number of repetitions, at least 2. By default 20 for "joint" and 12 for "neutralized".
    max_iter : int, optional
        For "joint", the maximum number of epochs in each step, by default 300. For "neutralized", the number of
        steps of one epoch each, by default 1,000.
    **options
        Parameters of the study's rule, `JointInformation` or `Neutralized`, such as ``cycles=3``.

    Returns
    -------
    str
        A summary for the terminal, with the work's table for the first seed and each claim's verdict.

    Examples
    --------
    >>> from potentia.studies import reproduce
    >>> summary = reproduce("joint", "joint-study", seeds=5)
    """
    plan = plan_study(study, X, y, seed=seed, seeds=seeds, max_iter=max_iter, n_jobs=n_jobs, rule_options=options)
    output_directory = Path(out)
    output_directory.mkdir(parents=True, exist_ok=True)
    summary, writers = run_study(plan)
    write_all_atomically({output_directory / filename: writer for filename, writer in writers.items()})
    return summary


def plan_study(
    name: str,
    X: ArrayLike | None,
    y: ArrayLike | None,
    *,
    seed: int,
    seeds: int | None,
    max_iter: int | None,
    n_jobs: int | None,
    rule_options: Mapping[str, object],
) -> StudyPlan:
    """Validate the arguments of `reproduce` and split the data, before anything is trained or written."""
    if name not in STUDIES:
        raise InputError(f"study must be {' or '.join(map(repr, STUDIES))}, not {name!r}.")
    if (X is None) != (y is None):
        raise InputError("X and y must be passed together. Omit both to use the synthetic stand-in.")
    study = STUDIES[name]
    if seeds is None:
        seeds = study.default_seed_count
    if max_iter is None:
        max_iter = PRESETS[name]["max_iter"]
    require_number("seed", seed, at_least=0, integer=True)
    require_number("seeds", seeds, at_least=2, integer=True)  # An interval needs two.
    require_number("max_iter", max_iter, at_least=1, integer=True)
    check_parameters(PotentialityClassifier(n_jobs=n_jobs).get_params(deep=False))
    study.build_rule(rule_options)

    # Runs that differ only in `seed` share no repetition.
    seed_range = range(seed * seeds, (seed + 1) * seeds)
    if X is None or y is None:
        data = protocol.generate_standin_data(study.generate_standin, seed_range)
    else:
        data = protocol.split_user_table(X, y, seed_range, study.max_rows)
    return StudyPlan(name, data, rule_options, max_iter, n_jobs)


def run_study(plan: StudyPlan) -> tuple[str, dict[str, Writer]]:
    """Return the summary, and a writer for each of the study's filenames."""
    study = STUDIES[plan.name]
    data = plan.data
    experiment = study.run_experiment(data, plan.rule_options, plan.max_iter, plan.n_jobs)
    tested_claims = study.build_claims(experiment, data)
    report_tables = study.build_report_tables(experiment, data)
    with protocol.suppress_warnings():
        charts = study.draw_figures(experiment, data)

    writers: dict[str, Writer] = {}
    writers["report.html"] = partial(
        write_page,
        template=f"studies/templates/{plan.name}.html",
        title=study.title,
        data=data,
        max_iter=plan.max_iter,
        experiment=experiment,
        tables={name: table.rename(columns=_format_heading) for name, table in report_tables.items()},
        claims=tested_claims,
        verdicts=claims.VERDICTS,
        format_values=claims.format_values,
        charts=charts,
        version=__version__,
    )
    csv_tables = {
        "results.csv": experiment.table.reset_index(),
        "claims.csv": claims.tabulate_claims(tested_claims),
        **experiment.extra_tables,
    }
    for filename, table in csv_tables.items():
        writers[filename] = partial(write_csv, table)
    return _format_summary(study.title, data, experiment, tested_claims), writers


def _format_heading(column: str) -> str:
    if not column.isascii():  # A Greek letter keeps its case.
        return column
    return column.replace("_", " ").capitalize()


def _format_summary(title: str, data: StudyData, experiment: Experiment, tested_claims: Sequence[Claim]) -> str:
    origin = f"Modelled: {data.event}."
    if data.synthetic:
        origin = "Rows: a synthetic stand-in, not the original data."
    first_split = data.splits[0]
    sizes = f"{len(first_split.y):,} rows for modelling and {len(first_split.y_test):,} for testing."
    lines = [title]
    for paragraph in (origin, sizes, *data.notes, experiment.description):
        lines += wrap_text(paragraph)

    cells = experiment.table.astype(object).map(_format_cell)
    table = cells.rename_axis([None] * cells.index.nlevels).to_string()
    lines += ["", "The first seed:"]
    lines += [line.rstrip() for line in table.splitlines()]

    lines += ["", f"The claims, over {len(data.splits)} seeds:"]
    for claim in tested_claims:
        lines += wrap_text(claim.statement, f"  {claim.verdict:14}", " " * 16)
    return "\n".join(lines)


def _format_cell(value: float) -> str:
    if pd.isna(value):
        return "-"
    if isinstance(value, float):
        return f"{value:.4f}"
    return str(value)
