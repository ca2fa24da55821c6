"""The frames that `Findings` stores. Each is built once, from whole columns."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from math import prod

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.sample import Sample
from potentia.inference.estimability import Estimability, format_status
from potentia.inference.estimands.survival_curve import SurvivalCurves
from potentia.inference.findings import COLUMNS
from potentia.inference.results.effect_columns import ContrastCounts
from potentia.inference.results.input_summary import InputSummary
from potentia.inference.results.significance import AdjustedSet, InputSignificance, gate_pattern

#: Every column of some rows of a table, as single values or as arrays that broadcast together.
type TablePart = Mapping[str, object]


def build_table(name: str, parts: Iterable[TablePart]) -> pd.DataFrame:
    """Concatenate `parts` into the findings' table `name`."""
    dtypes = COLUMNS[name]
    parts = list(parts)
    shapes = [np.broadcast_shapes(*{getattr(part[column], "shape", ()) for column in dtypes}) for part in parts]
    boundaries = np.cumsum([0, *map(prod, shapes)]).tolist()
    columns = {}
    for column, dtype in dtypes.items():
        values = np.empty(boundaries[-1], object if dtype is str else dtype)
        for part, shape, (start, stop) in zip(parts, shapes, pairwise(boundaries), strict=True):
            values[start:stop].reshape(shape)[...] = part[column]
        columns[column] = pd.array(values, dtype="str") if dtype is str else values
    return pd.DataFrame(columns, copy=False)


def build_effect_table(
    source: Sample,
    summaries: Mapping[int, InputSummary],
    counts: Mapping[int, ContrastCounts],
    scale: int,
    outcomes: Sequence[str],
) -> pd.DataFrame:
    """Return the effects in the order of the columns. An excluded column has NaN, and its kind as the contrast."""
    parts = []
    for index, column in enumerate(source.schema.columns):
        if index in source.fixed_effects:
            continue
        part: dict[str, object] = dict.fromkeys(COLUMNS["effect_table"], np.nan)
        part |= {"input": column.name, "outcome": _to_text(outcomes), "contrast": column.kind, "level": "", "shift": 1}
        part |= {"freedom": 1, "adjustment": "", "status": format_status(np.array([Estimability.EXCLUDED]))}
        if index in summaries:
            part |= _list_effect_columns(summaries[index], counts[index], scale)
        parts.append(part)
    return build_table("effect_table", parts)


def build_curve_table(summaries: Mapping[int, InputSummary], outcomes: Sequence[str]) -> pd.DataFrame:
    parts = (
        vars(summary.curve) | {"input": summary.terms.column.name, "outcome": _to_text(outcomes)[:, np.newaxis]}
        for _, summary in sorted(summaries.items())
    )
    return build_table("curve_table", parts)


def build_input_table(
    source: Sample,
    summaries: Mapping[int, InputSummary],
    significances: Mapping[int, InputSignificance],
    sets: Mapping[str, AdjustedSet],
    importances: NDArray,
    outcomes: Sequence[str],
) -> pd.DataFrame:
    set_by_column = {column: label for label, (input_set, _) in sets.items() for column in input_set.columns}
    parts = []
    for index, column in enumerate(source.schema.columns):
        part: dict[str, object] = dict.fromkeys(COLUMNS["input_table"], np.nan)
        part |= {"input": column.name, "kind": column.kind, "outcome": _to_text(outcomes)}
        part |= {"set": set_by_column.get(index, ""), "importance": importances[index]}
        part |= {"pattern": "not tested", "linear": False, "main": np.arange(len(outcomes)) == 0}
        if index in summaries:
            summary = summaries[index]
            significance = significances[index]
            # Among several classes, one's probability can turn although every logit is linear.
            is_nonlinear = significance.is_nonlinear or significance.patterns.tolist() == ["turns"]
            part |= {"p_value": significance.p_value, "q_value": significance.q_value, "pattern": significance.patterns}
            part |= {"linear": column.is_numeric and not is_nonlinear, "bend_p_value": summary.nonlinearity_p_value}
            part["main"] = np.arange(len(outcomes)) == summary.main_outcome
        parts.append(part)
    return build_table("input_table", parts)


def build_set_table(sets: Mapping[str, AdjustedSet], importances: NDArray) -> pd.DataFrame:
    parts = (
        {
            "set": label,
            "importance": importances[list(input_set.columns)].sum(),
            "p_value": input_set.p_value,
            "q_value": q_value,
            "pattern": gate_pattern(input_set.pattern, q_value),
            "kind": input_set.kind,
        }
        for label, (input_set, q_value) in sets.items()
    )
    return build_table("set_table", parts)


def build_survival_table(source: Sample, curves: Sequence[SurvivalCurves]) -> pd.DataFrame:
    parts = []
    for curve in curves:
        risks = curve.risks
        # Before the first event, the risk is 0 without any error.
        padding = ((0, 0), (len(curve.times) - len(risks.values), 0))
        part = {
            "input": source.schema.names[curve.column],
            "value": curve.labels[:, np.newaxis],
            "time": curve.times,
            "survival": _make_nonincreasing(1 - np.pad(risks.values.T, padding)),
            "std_error": np.pad(risks.std_errors.T, padding),
            "freedom": np.pad(risks.df.T, padding, "edge"),
            "at_risk": curve.at_risk_counts,
            "has_competing": source.target.family.index_count > 1,
        }
        parts.append(part)
    return build_table("survival_table", parts)


def _list_effect_columns(summary: InputSummary, counts: ContrastCounts, scale: int) -> dict[str, object]:
    rows = [row for row, contrast in enumerate(summary.terms.contrasts) if contrast.is_listed]
    contrasts = [summary.terms.contrasts[row] for row in rows]
    effect, regression, networks, adjustment = summary.effects[scale]
    by_contrast_and_outcome = {
        "effect": effect.values,
        "std_error": effect.std_errors,
        "freedom": effect.df,
        "status": format_status(effect.status),
        "model": networks,
        "regression": regression.values,
        "regression_std_error": regression.std_errors,
        "regression_freedom": regression.df,
        **{name: values[:, np.newaxis] for name, values in counts._asdict().items()},
    }
    return {
        "contrast": _to_text([[contrast.label] for contrast in contrasts]),
        "level": _to_text([[contrast.level] for contrast in contrasts]),
        "shift": np.array([[contrast.shift] for contrast in contrasts]),
        "adjustment": adjustment,
        **{name: values[rows] for name, values in by_contrast_and_outcome.items()},
    }


def _to_text(names: Sequence[object]) -> NDArray[np.object_]:
    return np.array(names, object)


def _make_nonincreasing(curves: NDArray) -> NDArray[np.float64]:
    """Return the nearest curves that never rise and stay between 0 and 1. Each time is estimated by itself."""
    from scipy.optimize import isotonic_regression  # `scipy.optimize` is slow to import.

    return np.clip([isotonic_regression(curve, increasing=False).x for curve in curves], 0, 1)
