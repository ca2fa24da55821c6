"""The effects table for display: the inputs in order of importance, each with its pattern and its levels."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from potentia.diagnostics.phrases import format_count
from potentia.errors import InputError
from potentia.reporting import terminology
from potentia.reporting.estimands import get_wording
from potentia.reporting.formatting import (
    NO_VALUE,
    capitalize_first,
    format_interval_name,
    format_p_value,
    join_nonempty,
)
from potentia.reporting.tables.estimates import Counts, Estimate, EstimateFormatter, compute_axis_limits
from potentia.reporting.views import NOT_ESTABLISHED, NOT_TESTED, FindingsView, is_nonlinear, is_significant

#: Candidates for the number of levels per input in a truncated table. The largest that fits all inputs is used.
_LEVEL_LIMITS = (4, 6, 9, 14)
#: The rows of a truncated input besides its levels: the heading, the reference and the count of omitted levels.
_EXTRA_ROWS_PER_INPUT = 3
_MAX_LOG_RATIO = 700  # `exp` overflows just above this.
#: The display name of each value of the `pattern` column of `inputs()` and `sets()`.
PATTERN_NAMES = {
    "raises": "positive",
    "lowers": "negative",
    "turns": "non-monotonic",
    "differs": "differs",
    "interacts": "interaction",
    NOT_ESTABLISHED: "not significant",
    NOT_TESTED: "not tested",
}


@dataclass(frozen=True)
class EffectRow:
    """A table row for an input, or for one of its levels or isolated values."""

    name: str  # The input's label in its first row, and "" in the others.
    contrast: str  # Such as "per 10", "yes vs no", or a level.
    pattern: str = ""  # As `format_pattern` returns it, in the input's first row.
    estimate: Estimate | None = None  # None for a heading or a reference level.
    regression: Estimate = field(default_factory=Estimate)  # The same contrast in the classical model.
    counts: Counts = field(default_factory=Counts)  # Of the level.
    level: str = ""  # The `level` column of `effects()`.
    status: str = ""  # The `status` column of `effects()`.
    is_reference: bool = False

    @property
    def label(self) -> str:
        """The name and the contrast as one cell."""
        return join_nonempty(", ", [self.name, self.contrast])


@dataclass(frozen=True)
class InputBlock:
    """The table rows of one input."""

    name: str
    label: str
    rows: tuple[EffectRow, ...]
    level_rows: tuple[EffectRow, ...]  # A row for each level, including the reference. Empty if there are no levels.
    is_significant: bool  # Whether it is significant and has a pattern for the table's outcome.
    is_in_significant_set: bool
    is_nonlinear: bool
    has_interaction: bool

    @property
    def is_significant_alone_or_in_set(self) -> bool:
        return self.is_significant or self.is_in_significant_set

    @property
    def estimates(self) -> list[Estimate]:
        return [row.estimate for row in self.rows if row.estimate and row.estimate.has_value]


@dataclass(frozen=True)
class EffectTable:
    """The effects of all inputs on one outcome, in display units."""

    outcome: str
    title: str  # Describes the estimates and their unit.
    quantity: str  # The heading of the column of estimates.
    confidence_level: float
    formatter: EstimateFormatter
    blocks: tuple[InputBlock, ...]
    omitted_input_count: int = 0  # The inputs that `truncate_rows` removed.

    @property
    def rows(self) -> list[EffectRow]:
        return [row for block in self.blocks for row in block.rows]

    @property
    def is_ratio(self) -> bool:
        return self.formatter.is_ratio

    @property
    def headings(self) -> tuple[str, ...]:
        return self.quantity, format_interval_name(self.confidence_level), "p", self.format_regression_heading()

    @property
    def equals_regression(self) -> bool:
        """Whether each contrast of the classical model is displayed with the same digits as the estimate beside it."""
        rows = [row for row in self.rows if row.regression.has_value]
        return any(row.regression.has_interval for row in rows) and all(
            self.formatter.format_with_interval(row.estimate) == self.format_regression(row)
            for row in rows
            if row.estimate
        )

    def format_regression_heading(self, name: str = "regression") -> str:
        if not any(row.regression.has_interval for row in self.rows):
            return capitalize_first(name)
        return f"{capitalize_first(name)} ({format_interval_name(self.confidence_level)})"

    def get_input_rows(self, name: str) -> tuple[EffectRow, ...]:
        return next(block.rows for block in self.blocks if block.name == name)

    def format_cells(self, row: EffectRow) -> tuple[str, ...]:
        """Return the text of `row` under each of `headings`."""
        estimate = row.estimate
        if row.is_reference:
            return "", "reference", "", ""
        if estimate is None:
            return "", "", "", ""
        if not estimate.has_value:
            return NO_VALUE, "", "", ""
        return (
            self.formatter.format_value(estimate),
            self.formatter.format_interval(estimate),
            format_p_value(estimate.p_value),
            self.format_regression(row),
        )

    def format_regression(self, row: EffectRow) -> str:
        """Return the classical model's estimate, with its interval if the model stores one."""
        if row.regression.has_interval or row.estimate is None:
            return self.formatter.format_with_interval(row.regression)
        return self.formatter.format_at_precision(row.regression.value, row.estimate)

    def truncate_rows(self, max_rows: int) -> Self:
        """Return a table of at most about `max_rows` rows: the leading inputs, with their most significant levels."""
        if len(self.rows) <= max_rows:
            return self
        max_levels = self._choose_level_limit(max_rows)
        blocks = tuple(_truncate_levels(block, max_levels) for block in self.blocks)
        cumulative_row_counts = np.cumsum([len(block.rows) for block in blocks])
        block_count = max(1, int(np.sum(cumulative_row_counts <= max_rows)))
        omitted_input_count = self.omitted_input_count + len(blocks) - block_count
        return replace(self, blocks=blocks[:block_count], omitted_input_count=omitted_input_count)

    def compute_axis_limits(self) -> tuple[float, float]:
        return compute_axis_limits([block.estimates for block in self.blocks], is_ratio=self.is_ratio)

    def _choose_level_limit(self, max_rows: int) -> int:
        """Return the number of levels to keep per input, which is at least a twelfth of `max_rows`."""
        row_counts = np.array([len(block.rows) for block in self.blocks])
        feasible_limits = [
            limit for limit in _LEVEL_LIMITS if np.minimum(row_counts, limit + _EXTRA_ROWS_PER_INPUT).sum() <= max_rows
        ]
        return max(_LEVEL_LIMITS[0], *feasible_limits, max_rows // 12)


def get_effects(view: FindingsView, scale: str) -> pd.DataFrame:
    """Return the view's `effects()` table on `scale`."""
    if scale not in view.effects:
        raise InputError(f"scale must be 'response' or 'link', not {scale!r}.")
    return view.effects[scale]


def build_effect_tables(
    view: FindingsView, scale: str = "response", outcomes: Sequence[str] | None = None
) -> Iterator[EffectTable]:
    """Yield a table for each of `outcomes`, by default for all.

    Probabilities are in percentage points. The link scale is shown as ratios if the family has them.
    """
    target = view.target
    effects = get_effects(view, scale).join(view.counts[scale])
    is_ratio = scale == "link" and bool(target.family.ratio_column)
    effect_columns = ["effect", "ci_low", "ci_high", "regression", "regression_ci_low", "regression_ci_high"]
    if is_ratio:
        effects[effect_columns] = np.exp(effects[effect_columns].clip(upper=_MAX_LOG_RATIO))
        effects["std_error"] *= effects["effect"]  # The delta method.
        quantity = capitalize_first(target.family.terminology.ratio)
    else:
        effects[[*effect_columns, "std_error"]] *= terminology.get_display_factor(target)
        quantity = "Difference"

    if outcomes is None:
        outcomes = effects["outcome"].unique().tolist()
    for outcome in outcomes:
        inputs = view.inputs_by_outcome.get(outcome, view.inputs)
        blocks = _build_blocks(view, inputs, effects[effects["outcome"] == outcome])
        estimates = [estimate for block in blocks for estimate in block.estimates]
        if is_ratio:
            title = terminology.describe_ratios(view, outcome)
        else:
            title = terminology.describe_differences(view, outcome)
        yield EffectTable(
            outcome=outcome,
            title=title,
            quantity=quantity,
            confidence_level=view.level,
            formatter=EstimateFormatter.from_estimates(estimates, is_ratio=is_ratio),
            blocks=blocks,
        )


def find_significant_sets(view: FindingsView) -> set[str]:
    """Return the names of the collinear sets that are jointly significant."""
    return set(view.sets.loc[is_significant(view.sets), "set"])


def format_pattern(input_record: Any, significant_sets: Collection[str] = ()) -> str:
    """Return the text of the Pattern column for a record of `inputs().itertuples()`.

    An input that is not significant alone is labeled with its set, if that is one of `significant_sets`.
    """
    if input_record.set in significant_sets and not is_significant(input_record):
        return f"significant in set {input_record.set}"
    if math.isnan(input_record.q_value):
        return PATTERN_NAMES[NOT_TESTED]
    name = PATTERN_NAMES[input_record.pattern]
    if is_nonlinear(input_record) and input_record.pattern in ("raises", "lowers"):
        return f"{name}, nonlinear"
    return name


def get_significance_sort_key(row: EffectRow) -> tuple[float, float]:
    """Return a key that sorts by p-value, then by descending magnitude. Rows without an estimate come last."""
    estimate = row.estimate
    if estimate is None or not estimate.has_value:
        return math.inf, 0
    p_value = 1 if math.isnan(estimate.p_value) else estimate.p_value
    return p_value, -abs(estimate.value)


def _build_blocks(view: FindingsView, inputs: pd.DataFrame, effects: pd.DataFrame) -> tuple[InputBlock, ...]:
    """Return a block per row of `inputs`, with the significant ones first and otherwise in the same order."""
    effect_records_by_input = defaultdict(list)
    for effect_record in effects.itertuples():
        effect_records_by_input[effect_record.input].append(effect_record)

    significant_sets = find_significant_sets(view)
    interacting_names = {*view.interactions["first"], *view.interactions["second"]}
    blocks = []
    for input_record in inputs.itertuples():
        name = input_record.Index
        label = view.labels.get_heading(name) or "(unnamed)"
        effect_records = effect_records_by_input[name]
        rows = [_build_row(view, effect_record) for effect_record in effect_records]
        level_rows = _build_level_rows(view, rows, effect_records[0])
        column = view.columns[name]
        if column.kind == "category" and len(column.levels) > 2:
            rows = [EffectRow(name="", contrast=""), *level_rows]
        pattern = format_pattern(_orient_pattern(view, input_record), significant_sets)
        block = InputBlock(
            name=name,
            label=label,
            rows=(replace(rows[0], name=label, pattern=pattern), *rows[1:]),
            level_rows=level_rows,
            is_significant=is_significant(input_record) and input_record.pattern != NOT_ESTABLISHED,
            is_in_significant_set=input_record.set in significant_sets,
            is_nonlinear=is_nonlinear(input_record),
            has_interaction=name in interacting_names,
        )
        blocks.append(block)
    return tuple(sorted(blocks, key=lambda block: not block.is_significant_alone_or_in_set))


def _orient_pattern(view: FindingsView, input_record: Any) -> Any:
    """Reverse the direction of a binary numeric input whose contrast is its lower value against its higher one."""
    column = view.columns[input_record.Index]
    if not column.is_numeric or column.reference == 0:
        return input_record
    reversed_patterns = {"raises": "lowers", "lowers": "raises"}
    return input_record._replace(pattern=reversed_patterns.get(input_record.pattern, input_record.pattern))


def _build_row(view: FindingsView, record: Any) -> EffectRow:
    """Return the table row for a record of `effects().itertuples()`."""
    return EffectRow(
        name="",
        contrast=_format_contrast(view, record),
        estimate=Estimate(record.effect, record.std_error, record.ci_low, record.ci_high, record.p_value),
        regression=Estimate(record.regression, low=record.regression_ci_low, high=record.regression_ci_high),
        counts=Counts(record.rows, record.events) if record.level else Counts(),
        level=record.level,
        status=record.status,
    )


def _format_contrast(view: FindingsView, record: Any) -> str:
    column = view.columns[record.input]
    labels = view.labels
    if not record.level:
        contrast = get_wording(view).format_slope_contrast(column, record.contrast, record.shift)
        if column.kind == "date":  # The contrast already has a unit.
            return contrast
        return terminology.describe_step(contrast, labels.get_unit(column.name))
    level_label = labels.get_value_label(column.name, record.level)
    if not column.levels:
        return record.contrast.replace(record.level, level_label, 1)
    reference = column.levels[column.reference]
    if record.contrast != f"{record.level} vs {reference}":
        return record.contrast
    return f"{level_label} vs {labels.get_value_label(column.name, reference)}"


def _build_level_rows(view: FindingsView, rows: list[EffectRow], first_record: Any) -> tuple[EffectRow, ...]:
    """Return the input's `rows` labeled by their levels alone, with a row for the reference among them."""
    column = view.columns[first_record.input]
    if not column.levels:
        return ()
    reference_row = EffectRow(
        name="",
        contrast="",
        counts=Counts(first_record.reference_rows, first_record.reference_events),
        level=column.levels[column.reference],
        is_reference=True,
    )
    level_rows = [*rows[: column.reference], reference_row, *rows[column.reference :]]
    return tuple(replace(row, contrast=view.labels.get_value_label(column.name, row.level)) for row in level_rows)


def _truncate_levels(block: InputBlock, max_levels: int) -> InputBlock:
    """Keep the `max_levels` most significant levels, in their original order, and add a row that counts the rest."""
    level_rows = [row for row in block.rows[1:] if not row.is_reference]
    if len(level_rows) <= max_levels + 1:  # Replacing one level by the count would save nothing.
        return block
    level_rows.sort(key=get_significance_sort_key)
    omitted_levels = {row.level for row in level_rows[max_levels:]}
    remaining_rows = [row for row in block.rows if row.level not in omitted_levels]
    count_row = EffectRow(name="", contrast=f"({format_count(len(omitted_levels), 'more level')})")
    return replace(block, rows=(*remaining_rows, count_row))
