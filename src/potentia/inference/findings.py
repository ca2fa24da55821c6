"""The findings as a model stores them: a few small tables, and the views of them that users ask for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.column_data import format_label
from potentia.diagnostics.phrases import format_list, quote_text, suggest_name
from potentia.diagnostics.records import Diagnostic
from potentia.errors import InputError, require_number
from potentia.families.base import compute_bounded_exp
from potentia.inference.variance.estimate import compute_ci_half_width, compute_p_value

Skill = Literal["beyond regression", "as regression", "none"]
_SECONDS_PER_DAY = 86_400


def _declare(dtype: type, names: str) -> dict[str, type]:
    return dict.fromkeys(names.split(), dtype)


# In every table, `freedom` is the degrees of freedom.
_EFFECT_COLUMNS = (
    _declare(str, "input contrast outcome level")
    | _declare(float, "shift effect std_error freedom model regression regression_std_error regression_freedom")
    | _declare(str, "adjustment status")
    | _declare(float, "rows events reference_rows reference_events")
)
#: The columns of each stored table, in order.
COLUMNS = {
    "effect_table": _EFFECT_COLUMNS,
    "link_table": _EFFECT_COLUMNS,
    "input_table": _declare(str, "input")
    | _declare(float, "importance p_value q_value")
    | {"pattern": str, "linear": bool}
    | _declare(str, "set kind outcome")
    | {"bend_p_value": float, "main": bool},
    "curve_table": _declare(str, "input outcome label")
    | _declare(float, "value effect std_error freedom")
    | {"rows": int},
    "pair_table": _declare(str, "first second") | _declare(float, "strength q_value"),
    "grid_table": _declare(str, "first second outcome first_label second_label")
    | _declare(float, "first_value second_value effect")
    | {"rows": int},
    "set_table": _declare(str, "set") | _declare(float, "importance p_value q_value") | _declare(str, "pattern kind"),
    "score_table": _declare(str, "model")
    | _declare(float, "loss gain gain_low gain_high"),  # And the family's metrics.
    "calibration_table": _declare(str, "outcome") | _declare(float, "predicted observed") | {"rows": int},
    # With competing events, `survival` is one minus the cumulative incidence.
    "survival_table": _declare(str, "input value")
    | _declare(float, "time survival std_error freedom at_risk")
    | {"has_competing": bool},
}


@dataclass(frozen=True)
class Methods:
    """What the inference did, for a methods section."""

    #: Whether the networks entered the outcome model. Otherwise it is the classical model, perhaps with further terms.
    uses_networks: bool
    #: The number of pooled imputations, the user's own included. It is 1 if nothing was imputed.
    imputation_count: int
    #: The inputs that the inference imputed.
    imputed_inputs: tuple[str, ...]
    #: Whether the link scale conditions on small sets: a conditional logit, or a stratified Cox model.
    is_conditional: bool
    #: The treatments that units adopt at different times.
    staggered_inputs: tuple[str, ...]


@dataclass(frozen=True)
class Findings:
    """What a fit found. The methods return fresh frames, in which NaN stands for what the data cannot give."""

    #: "overlap" for the overlap-weighted effect, or "shift" for the mean change when all rows move by one step.
    estimand: Literal["overlap", "shift"]
    outcomes: tuple[str, ...]  # Of the response scale. Of very many classes, the most frequent.
    effect_table: pd.DataFrame  # `level` is empty for a slope.
    link_table: pd.DataFrame  # The same on the link scale.
    input_table: pd.DataFrame  # One row per input and outcome. `main` marks the outcome that the input moves most.
    curve_table: pd.DataFrame
    pair_table: pd.DataFrame
    grid_table: pd.DataFrame
    set_table: pd.DataFrame
    score_table: pd.DataFrame
    calibration_table: pd.DataFrame
    survival_table: pd.DataFrame  # Empty unless the target is a time to an event.
    skill: Skill
    #: None if the tables come from a method that did not start from the classical model.
    methods: Methods | None
    diagnostics: tuple[Diagnostic, ...]

    def __post_init__(self) -> None:
        for table, columns in COLUMNS.items():
            if absent := columns.keys() - set(getattr(self, table).columns):
                raise ValueError(f"the findings' {table} lacks the column {min(absent)!r}")

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return tuple(diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "warning")

    def get_effects(
        self, level: float, scale: str, steps: Mapping[Any, float] | None, ratio_column: str
    ) -> pd.DataFrame:
        if scale not in ("response", "link"):
            raise InputError(f"scale must be 'response' or 'link', not {scale!r}.")
        table = self._apply_steps(self.link_table if scale == "link" else self.effect_table, steps)
        effects = table["effect"].to_numpy()
        regression = table["regression"].to_numpy()
        half_widths = _compute_half_widths(table, level)
        regression_half_widths = _compute_half_widths(table, level, prefix="regression_")
        columns = {
            **{name: table[name] for name in ("input", "contrast", "outcome", "effect", "std_error")},
            "ci_low": effects - half_widths,
            "ci_high": effects + half_widths,
            "p_value": compute_p_value(effects, table["std_error"].to_numpy(), table["freedom"].to_numpy()),
            "per_unit": effects / table["shift"],
            **{name: table[name] for name in ("regression", "level", "shift", "model")},
        }
        if scale == "link" and ratio_column:
            for suffix, source in (("", "effect"), ("_low", "ci_low"), ("_high", "ci_high")):
                columns[ratio_column + suffix] = compute_bounded_exp(np.asarray(columns[source]))
        columns |= {
            "regression_std_error": table["regression_std_error"],
            "regression_ci_low": regression - regression_half_widths,
            "regression_ci_high": regression + regression_half_widths,
            "adjustment": table["adjustment"],
            "status": table["status"],
        }
        return pd.DataFrame(columns)

    def get_inputs(self, outcome: object = None) -> pd.DataFrame:
        table = self.input_table
        is_selected = table["main"] if outcome is None else table["outcome"] == self._find_outcome(outcome)
        table = table[is_selected].drop(columns="main").set_index("input")
        return table.sort_values(["importance", "p_value"], ascending=[False, True], kind="stable")

    def get_curve(self, name: str, outcome: object = None, level: float = 0.95) -> pd.DataFrame:
        input_rows = self._find_input(name)
        label = input_rows["outcome"][input_rows["main"]].iloc[0] if outcome is None else self._find_outcome(outcome)
        table = self.curve_table
        table = table[(table["input"] == name) & (table["outcome"] == label)].reset_index(drop=True)
        if table.empty:
            kind = input_rows["kind"].iloc[0]
            reason = "it is a fixed effect" if kind == "category" else f"the column is {kind}, and was not used"
            raise InputError(f"{name!r} has no curve: {reason}.")
        half_widths = _compute_half_widths(table, level)
        curve = pd.DataFrame(
            {
                "value": self._restore_values(name, table["value"], table["label"]),
                "effect": table["effect"],
                "ci_low": table["effect"] - half_widths,
                "ci_high": table["effect"] + half_widths,
                "rows": table["rows"],
            }
        )
        curve.attrs["outcome"] = label
        return curve

    def get_survival_curves(self, name: str | None, level: float) -> pd.DataFrame:
        table = self.survival_table
        if name is not None:
            self._find_input(name)
            names = table["input"].unique().tolist()
            if name not in names:
                raise InputError(
                    f"{quote_text(name)} has no adjusted survival curves. The inputs that have them are: "
                    f"{format_list(names, 10) if names else 'none'}."
                )
            table = table[table["input"] == name].reset_index(drop=True)
        half_widths = _compute_half_widths(table, level)
        column = "survival"
        if table["has_competing"].any():
            column = "incidence"
            table = table.assign(incidence=1 - table["survival"])
        return table[["input", "value", "time", column]].assign(
            ci_low=(table[column] - half_widths).clip(lower=0),
            ci_high=(table[column] + half_widths).clip(upper=1),
            at_risk=table["at_risk"],
        )

    def get_pair(self, first: str, second: str) -> pd.DataFrame:
        self._find_input(first)
        self._find_input(second)
        for sides in (["first", "second"], ["second", "first"]):
            table = self.grid_table[(self.grid_table[sides] == [first, second]).all(axis=1)].reset_index(drop=True)
            if len(table):
                first_values, second_values = (
                    self._restore_values(name, table[f"{side}_value"], table[f"{side}_label"])
                    for name, side in zip((first, second), sides, strict=True)
                )
                grid = pd.DataFrame({"first": first_values, "second": second_values}).join(table[["effect", "rows"]])
                grid.attrs["outcome"] = table["outcome"].iloc[0]
                return grid
        remedy = (
            "interactions() lists the pairs that have one." if self.estimand == "overlap" else "Fit the model again."
        )
        raise InputError(f"The model keeps no table of {quote_text(first)} by {quote_text(second)}. {remedy}")

    def get_sets(self) -> pd.DataFrame:
        inputs = self.get_inputs()
        table = self.set_table.copy()
        members = [tuple(inputs.index[inputs["set"] == label]) for label in table["set"]]
        table.insert(1, "inputs", pd.Series(members, dtype=object))
        return table

    def get_scores(self) -> pd.DataFrame:
        return self.score_table.set_index("model")

    def _apply_steps(self, table: pd.DataFrame, steps: Mapping[Any, float] | None) -> pd.DataFrame:
        if steps is not None and not isinstance(steps, Mapping):
            raise InputError("steps must map columns to numbers, such as {'age': 10}.")
        if steps and self.estimand != "overlap":
            raise InputError("This model's effects are for one standard deviation only. Fit it again to choose steps.")
        table = table.copy()
        for key, step in (steps or {}).items():
            name = format_label(key)
            kind = self._find_input(name)["kind"].iloc[0]
            require_number(f"The step of {quote_text(name)}", step, above=0)
            is_slope = (table["input"] == name) & (table["level"] == "")
            if kind not in ("numeric", "date") or not is_slope.any():
                raise InputError(
                    f"{quote_text(name)} has no slope, so it takes no step. Leave it out of steps (--step)."
                )
            scaled_columns = ["effect", "std_error", "model", "regression", "regression_std_error"]
            table.loc[is_slope, scaled_columns] *= step / table.loc[is_slope, "shift"].iloc[0]
            table.loc[is_slope, ["shift", "contrast"]] = float(step), describe_step(step, kind)
        return table

    def _restore_values(self, name: str, values: pd.Series, labels: pd.Series) -> pd.Series | NDArray:
        """Return an input's stored values in its own type."""
        kind = self._find_input(name)["kind"].iloc[0]
        if kind == "date":
            return (values.to_numpy() * _SECONDS_PER_DAY).round().astype("datetime64[s]")
        return labels if kind == "category" else values

    def _find_input(self, name: str) -> pd.DataFrame:
        """Return the input's rows of `input_table`."""
        rows = self.input_table[self.input_table["input"] == name]
        if rows.empty:
            hint = suggest_name(name, self.input_table["input"].unique().tolist())
            raise InputError(f"There is no input named {quote_text(name)}. {hint}")
        return rows

    def _find_outcome(self, outcome: object) -> str:
        if str(outcome) not in self.outcomes:
            raise InputError(
                f"The findings are about {format_list(self.outcomes, 30)}, not {quote_text(str(outcome))}."
            )
        return str(outcome)


def describe_step(step: float, kind: str) -> str:
    """Return a slope's contrast, such as "per 10" or "per 7 days"."""
    size = np.format_float_positional(float(step), trim="-") if 1e-6 <= step < 1e10 else repr(float(step))
    if kind != "date":
        return f"per {size}"
    return f"per {size} day" if step == 1 else f"per {size} days"


def _compute_half_widths(table: pd.DataFrame, level: float, prefix: str = "") -> NDArray[np.float64]:
    return compute_ci_half_width(table[f"{prefix}std_error"].to_numpy(), table[f"{prefix}freedom"].to_numpy(), level)
