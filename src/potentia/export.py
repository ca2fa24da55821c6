"""Write tables as CSV, effects as Markdown, LaTeX or Word for a paper, and a model as ONNX."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from potentia.data.types import ColumnKey, TableLike
from potentia.deployment import onnx
from potentia.diagnostics.messages import emit_warnings
from potentia.errors import InputError
from potentia.estimators.analysis import Analysis
from potentia.estimators.base import Estimator
from potentia.estimators.types import EffectScale, Population, Steps
from potentia.estimators.view_builders import (
    build_comparable_views,
    build_findings_view,
    build_focus_view,
    select_inputs,
)
from potentia.reporting.tables import analysis_labels, analysis_table, latex, markdown, model_tables
from potentia.reporting.tables.csv import write_csv
from potentia.reporting.tables.effect_table import get_effects
from potentia.reporting.tables.files import PAPER_SUFFIXES, write_paper_tables
from potentia.reporting.tables.paper_table import PaperTable
from potentia.reporting.views import FindingsView

__all__ = [
    "TABLE_SUFFIXES",
    "effects_latex",
    "effects_markdown",
    "write_analysis",
    "write_csv",
    "write_effects",
    "write_onnx",
]

#: The file suffixes that `write_effects` accepts.
TABLE_SUFFIXES = (".csv", *PAPER_SUFFIXES)

type ModelCollection = Sequence[Estimator] | Mapping[str, Estimator]
type EffectSource = Estimator | ModelCollection | pd.DataFrame | Sequence[pd.DataFrame]
type Uncertainty = Literal["std_error", "interval"]


def write_effects(
    model: EffectSource,
    path: str | PathLike[str],
    *,
    level: float = 0.95,
    scale: EffectScale = "response",
    steps: Steps | None = None,
    uncertainty: Uncertainty | None = None,
    inputs: Sequence[ColumnKey] | None = None,
    caption: str | None = None,
) -> None:
    """Write a table of effects, in the format that the suffix of `path` selects.

    Parameters
    ----------
    model : fitted estimator, list or dict of fitted estimators, DataFrame, or list of DataFrames
        Several models are set side by side, with the keys of a dict as their names. A DataFrame is a result of
        `Analysis.effect` or `Analysis.means`, and keeps the level, scale and step that it was computed with. Frames
        of one effect in the subgroups of several inputs share one table.
    path : str or path-like
        A ``.csv`` file has every column and digit of `effects`. A ``.md``, ``.tex`` or ``.docx`` file has a table
        that is formatted for a paper.
    level : float, default=0.95
        The confidence level of the intervals.
    scale : {"response", "link"}, default="response"
        Differences in the outcome's mean, or effects on the linear predictor, such as odds, rate or hazard ratios.
    steps : dict of str to float, optional
        For each named numeric input, the increase that its effect is reported for, such as ``{"age": 10}``.
    uncertainty : {"std_error", "interval"}, optional
        What is shown under each estimate when several models are side by side. By default it is the standard error
        for differences and the confidence interval for ratios.
    inputs : list of str, optional
        The names of the inputs to show, in order. The note names the others, for which the estimates stay adjusted.
        By default all inputs are shown, in the order of the columns.
    caption : str, optional
        Replaces the caption. If there are several tables, each keeps its own after it.

    Raises
    ------
    InputError
        If the suffix is not supported, or a model has no findings.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise InputError(f"Cannot infer the format of `path` {str(path)!r}. Use the suffix .csv, .md, .tex or .docx.")
    if suffix == ".csv":
        write_csv(_build_csv_table(model, level, scale, steps, inputs), path)
    else:
        write_paper_tables(_build_paper_tables(model, level, scale, steps, uncertainty, inputs, caption), path)


def write_analysis(
    analysis: Analysis,
    path: str | PathLike[str],
    name: ColumnKey,
    *,
    among: Population = "all",
    by: ColumnKey | None = None,
    step: float | None = None,
    values: Sequence[Hashable] | None = None,
) -> None:
    """Write the tables of an analysis's `report` for a paper: the arms, the effect on each scale, and the subgroups.

    Parameters
    ----------
    analysis : Analysis
        The result of a model's `analyze`.
    path : str or path-like
        A ``.md``, ``.tex`` or ``.docx`` file.
    name : str
        The name of the input that is the treatment.
    among : {"all", "treated", "overlap"}, default="all"
        The target population: all rows (ATE), the rows with the compared value (ATT), or the rows that could have
        had either value (ATO).
    by : str, optional
        The name of another input, whose levels or ranges define subgroups.
    step : float, optional
        For a numeric input, the increase in each row's value. By default it is the step of the model's `effects`.
    values : sequence, optional
        The values or levels to compare, the reference first. By default, each level is compared with the reference
        level, and a numeric input is increased by `step`.

    Warns
    -----
    PotentiaWarning
        For each diagnostic that limits an estimate, such as a lack of overlap.
    """
    if not isinstance(analysis, Analysis):
        raise InputError(f"`analysis` must be the result of a model's analyze(), not {type(analysis).__name__}.")
    focus = build_focus_view(analysis._overview, analysis, name, among, by, step, values)
    emit_warnings(analysis.notes(name, among, by, step, values))
    write_paper_tables(analysis_table.build_focus_tables(focus), path)


def effects_markdown(
    model: EffectSource,
    *,
    level: float = 0.95,
    scale: EffectScale = "response",
    steps: Steps | None = None,
    uncertainty: Uncertainty | None = None,
    inputs: Sequence[ColumnKey] | None = None,
    caption: str | None = None,
) -> str:
    """Format a table of effects as Markdown.

    Parameters
    ----------
    model : fitted estimator, list or dict of fitted estimators, DataFrame, or list of DataFrames
        Several models are set side by side, with the keys of a dict as their names. A DataFrame is a result of
        `Analysis.effect` or `Analysis.means`, and keeps the level, scale and step that it was computed with. Frames
        of one effect in the subgroups of several inputs share one table.
    level : float, default=0.95
        The confidence level of the intervals.
    scale : {"response", "link"}, default="response"
        Differences in the outcome's mean, or effects on the linear predictor, such as odds, rate or hazard ratios.
    steps : dict of str to float, optional
        For each named numeric input, the increase that its effect is reported for, such as ``{"age": 10}``.
    uncertainty : {"std_error", "interval"}, optional
        What is shown under each estimate when several models are side by side. By default it is the standard error
        for differences and the confidence interval for ratios.
    inputs : list of str, optional
        The names of the inputs to show, in order. The note names the others, for which the estimates stay adjusted.
        By default all inputs are shown, in the order of the columns.
    caption : str, optional
        Replaces the caption. If there are several tables, each keeps its own after it.

    Returns
    -------
    str
        The text that `write_effects` writes to a ``.md`` file.

    Examples
    --------
    >>> import numpy as np
    >>> from potentia import PotentialityRegressor, export
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 2))
    >>> model = PotentialityRegressor(random_state=0).fit(X, 2 * X[:, 0] + rng.normal(size=300))
    >>> "90% CI" in export.effects_markdown(model, level=0.9)
    True
    """
    return markdown.render_markdown(_build_paper_tables(model, level, scale, steps, uncertainty, inputs, caption))


def effects_latex(
    model: EffectSource,
    *,
    level: float = 0.95,
    scale: EffectScale = "response",
    steps: Steps | None = None,
    uncertainty: Uncertainty | None = None,
    inputs: Sequence[ColumnKey] | None = None,
    caption: str | None = None,
) -> str:
    """Format a table of effects as LaTeX.

    Parameters
    ----------
    model : fitted estimator, list or dict of fitted estimators, DataFrame, or list of DataFrames
        Several models are set side by side, with the keys of a dict as their names. A DataFrame is a result of
        `Analysis.effect` or `Analysis.means`, and keeps the level, scale and step that it was computed with. Frames
        of one effect in the subgroups of several inputs share one table.
    level : float, default=0.95
        The confidence level of the intervals.
    scale : {"response", "link"}, default="response"
        Differences in the outcome's mean, or effects on the linear predictor, such as odds, rate or hazard ratios.
    steps : dict of str to float, optional
        For each named numeric input, the increase that its effect is reported for, such as ``{"age": 10}``.
    uncertainty : {"std_error", "interval"}, optional
        What is shown under each estimate when several models are side by side. By default it is the standard error
        for differences and the confidence interval for ratios.
    inputs : list of str, optional
        The names of the inputs to show, in order. The note names the others, for which the estimates stay adjusted.
        By default all inputs are shown, in the order of the columns.
    caption : str, optional
        Replaces the caption. If there are several tables, each keeps its own after it.

    Returns
    -------
    str
        The text that `write_effects` writes to a ``.tex`` file. The document must load booktabs and, for a long
        table, longtable.
    """
    return latex.render_latex(_build_paper_tables(model, level, scale, steps, uncertainty, inputs, caption))


def write_onnx(model: Estimator, path: str | PathLike[str], table: TableLike | None = None) -> None:
    """Write a model as an ONNX graph, for scoring without Python. It needs the extra ``potentia[onnx]``.

    The graph has one input of shape (n_rows,) for each used column, under the column's name: doubles for numbers and
    for dates (in days since 1970-01-01 UTC), and strings for categories. A missing value is NaN or ``""``. Its output
    is ``probabilities`` for a classifier, as from `predict_proba`, and otherwise ``prediction``, as from `predict`.

    Parameters
    ----------
    model : fitted estimator
        The model to export.
    path : str or path-like
        The file to write.
    table : DataFrame or array-like, optional
        The training table. A model holds only checksums of its rare, pooled levels, and `table` recovers their
        labels, which the ONNX file then holds as text. Without it, the graph treats them as unknown categories.
    """
    onnx.write_onnx(model.fitted_, path, table)


def _build_csv_table(
    source: EffectSource, level: float, scale: EffectScale, steps: Steps | None, inputs: Sequence[ColumnKey] | None
) -> pd.DataFrame:
    if frames := _read_analysis_frames(source, level, scale, steps, inputs):
        return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)
    views = _build_named_views(source, level, steps)
    effects = pd.concat({name: get_effects(view, scale) for name, view in views.items()}, names=["name"])
    effects = effects.reset_index("name", drop=not isinstance(source, Mapping | Sequence))
    names = select_inputs(inputs, list(views.values()))
    if names is None:
        return effects
    return pd.concat([effects[effects["input"] == name] for name in names])


def _build_paper_tables(
    source: EffectSource,
    level: float,
    scale: EffectScale,
    steps: Steps | None,
    uncertainty: Uncertainty | None,
    inputs: Sequence[ColumnKey] | None,
    caption: str | None,
) -> list[PaperTable]:
    if frames := _read_analysis_frames(source, level, scale, steps, inputs):
        tables = list(analysis_table.build_analysis_tables(frames))
    else:
        views = _build_named_views(source, level, steps)
        names = select_inputs(inputs, list(views.values()))
        if isinstance(source, Mapping | Sequence):
            tables = [model_tables.build_comparison_table(views, scale, uncertainty, names)]
        else:
            [view] = views.values()
            tables = list(model_tables.build_model_tables(view, scale, names))
    if caption is None:
        return tables
    caption = caption.removesuffix(".")
    if len(tables) == 1:
        return [replace(tables[0], caption=caption)]
    return [replace(table, caption=f"{caption}. {table.caption}") for table in tables]


def _build_named_views(models: Any, level: float, steps: Steps | None) -> dict[str, FindingsView]:
    """Build comparable views by model name. The models of a list are named "(1)", "(2)" and so on."""
    if not isinstance(models, Mapping | Sequence):
        _require_estimator(models)
        return {"": build_findings_view(models, level, steps)}
    if not isinstance(models, Mapping):
        models = {f"({number})": model for number, model in enumerate(models, 1)}
    if not models:
        raise InputError("`model` is empty. Pass a fitted model, or a list or dict with at least one.")
    for model in models.values():
        _require_estimator(model)
    views = build_comparable_views(list(models.values()), level, steps)
    return dict(zip(map(str, models), views, strict=True))


def _require_estimator(model: object) -> None:
    if not hasattr(model, "effects"):
        raise InputError(
            f"Expected a potentia estimator in `model`, not {type(model).__name__}. Pass a fitted model, a list or "
            "dict of them, or the table from an analysis's effect(), as the first argument."
        )


def _read_analysis_frames(
    source: EffectSource, level: float, scale: EffectScale, steps: Steps | None, inputs: Sequence[ColumnKey] | None
) -> list[pd.DataFrame]:
    """Return the frames of `source`, or none if it holds models. Reject an option that asks for other estimates."""
    items = source if isinstance(source, Sequence) else [source]
    frames = [item for item in items if isinstance(item, pd.DataFrame)]
    if len(frames) < len(items):
        return []
    for frame in frames:
        is_other_level = level not in (0.95, analysis_labels.get_labels(frame).level)
        if is_other_level or scale != "response" or steps is not None or inputs is not None:
            raise InputError(
                "`level`, `scale`, `steps` and `inputs` do not apply to the table of an analysis, which is written as "
                "it is. Pass the level, scale or step to the analysis's effect()."
            )
    return frames
