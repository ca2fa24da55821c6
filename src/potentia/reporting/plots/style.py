"""The style that all figures share. It is set on each Axes, never in matplotlib's global `rcParams`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.font_manager import fontManager
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from potentia.errors import require_number
from potentia.reporting import terminology
from potentia.reporting.formatting import MINUS, capitalize_first, escape_control_characters
from potentia.reporting.views import ModelOverview

TEXT_COLOR = "#1c2430"
GRAY = "#66707d"
LIGHT_GRAY = "#d5dae1"
# Okabe and Ito's colorblind-safe palette. Markers repeat the distinction for grayscale print.
BLUE = "#0072b2"
ORANGE = "#d55e00"
PALETTE = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "*")
DASHED = (0, (3, 3))  # The line style of reference lines.

_MAX_AXIS_CHARACTERS = 28  # The characters that fit along the report's narrowest x axis.
_MIN_THOUSANDS_SEPARATOR_VALUE = 3000  # Smaller values could be years.
_FIRST_EAST_ASIAN_CHARACTER = "\u2e80"
_EAST_ASIAN_FONTS = ("Noto Sans CJK", "Hiragino Sans", "PingFang", "Yu Gothic", "Microsoft YaHei", "Malgun Gothic")


def ensure_axes(ax: Axes | None, width: float = 4.5, height: float = 3.2) -> Axes:
    """Return `ax`, or a new Axes of `width` by `height` inches, with the top and right spines hidden."""
    if ax is None:
        # pyplot lets notebooks and `plt.show()` display the figure. The report passes `ax`, and never imports pyplot.
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def ensure_row_axes(ax: Axes | None, row_count: int) -> Axes:
    """Return `ax`, or a new Axes that is tall enough for `row_count` labeled rows."""
    return ensure_axes(ax, 6.5, 1.2 + 0.24 * row_count)


def format_tick_label(name: object, max_length: int = 44) -> str:
    """Escape `name` and shorten it to `max_length`. The middle is removed, because long names differ at their ends."""
    text = escape_control_characters(name)
    if len(text) <= max_length:
        return text
    half_length = max_length // 2
    return f"{text[:half_length]}…{text[1 - half_length :]}"


def get_literal_text_properties(*texts: str) -> dict[str, Any]:
    """Return `Text` properties that draw `texts` literally: without math parsing, in a font that has their glyphs."""
    properties: dict[str, Any] = {"parse_math": False, "usetex": False}
    if any(character >= _FIRST_EAST_ASIAN_CHARACTER for text in texts for character in text):
        installed_fonts = sorted(name for name in fontManager.get_font_names() if name.startswith(_EAST_ASIAN_FONTS))
        properties["fontfamily"] = [*rcParams["font.family"], *installed_fonts]
    return properties


def set_axis_labels(ax: Axes, x: str = "", y: str = "") -> None:
    """Set the axis labels literally. Pass any user-supplied name in them through `format_tick_label` first."""
    ax.set_xlabel(x, **get_literal_text_properties(x))
    ax.set_ylabel(y, **get_literal_text_properties(y))


def format_effect_axis_label(overview: ModelOverview, outcome: str, *, is_ratio: bool = False) -> str:
    if is_ratio:
        event = format_tick_label(terminology.describe_event(overview, outcome), 36)
        return f"{capitalize_first(overview.target.family.terminology.ratio)} for {event}"
    label = f"Difference in the {format_tick_label(terminology.describe_response(overview, outcome), 56)}"
    if unit := terminology.get_difference_unit(overview):
        label += f"\n({format_tick_label(unit)})"
    return label


def select_top_rows[T: (pd.DataFrame, pd.Series)](table: T, top: int) -> T:
    """Validate the user's `top`, and return the first `top` rows of `table`."""
    require_number("top", top, at_least=1, integer=True)
    return table.head(top)


def select_most_frequent(table: pd.DataFrame, key: str, max_count: int) -> list[Any]:
    """Return the values of the column `key` that have the largest sums of `rows`, in order of appearance."""
    row_counts = table.groupby(key, sort=False)["rows"].sum()
    is_selected = row_counts.index.isin(row_counts.nlargest(max_count).index)
    return row_counts.index[is_selected].tolist()


def set_row_labels(ax: Axes, names: Sequence[str]) -> None:
    """Label y = 0, 1, ... with `names`, from top to bottom."""
    ax.set_yticks(range(len(names)), names, **get_literal_text_properties(*names))
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def set_plain_ticks(axis: Axis) -> None:
    """Label the ticks with their full values. Matplotlib's offset or exponent in the corner is easy to overlook."""

    def format_tick(value: float, position: float) -> str:
        max_magnitude = max(map(abs, axis.get_view_interval()))
        if axis.get_scale() == "linear" and abs(value) < 1e-10 * max_magnitude:
            return "0"  # The tick is zero up to a rounding error.
        # The thousands separator is used on all ticks of an axis or on none.
        format_spec = ",.12g" if max_magnitude >= _MIN_THOUSANDS_SEPARATOR_VALUE else ".12g"
        return format(value, format_spec).replace("-", MINUS)

    axis.set_major_formatter(format_tick)


def add_legend_above(ax: Axes, handles: Sequence[Artist] | None = None) -> None:
    """Add a one-row legend above the top right corner, of `handles` or by default of all labeled artists."""
    ax.legend(
        handles=handles,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=4,
        frameon=False,
        fontsize="small",
        handletextpad=0.3,
        columnspacing=1,
        borderaxespad=0,
    )


def add_literal_legend(
    ax: Axes, handles: Sequence[Artist], names: Sequence[str], title: str = "", **legend_options: Any
) -> None:
    """Add a compact legend whose user-supplied `names` and `title` are drawn literally."""
    # The names replace placeholders afterwards, because `legend` skips a label that starts with an underscore.
    legend = ax.legend(
        handles,
        ["name"] * len(handles),
        title=title or None,
        frameon=False,
        handlelength=1,
        handletextpad=0.3,
        columnspacing=0.9,
        labelspacing=0.2,
        borderaxespad=0,
        **legend_options,
    )
    for text, name in zip([legend.get_title(), *legend.get_texts()], [title, *names], strict=True):
        text.set(text=name, **get_literal_text_properties(name))


def set_value_ticks(ax: Axes, x: NDArray, *, is_date: bool) -> None:
    """Put ticks at round numbers or dates within the range of `x`, which is sorted."""
    padding = 0.03 * np.ptp(x)
    low = x[0] - padding
    high = x[-1] + padding
    if is_date:
        date_locator = dates.AutoDateLocator(minticks=2, maxticks=6)
        candidates = date_locator.tick_values(*dates.num2date(x[[0, -1]]))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(date_locator))
    else:
        is_integer = bool(np.all(x % 1 == 0))
        candidates = MaxNLocator(6, steps=[1, 2, 5, 10], integer=is_integer, min_n_ticks=3).tick_values(low, high)
        set_plain_ticks(ax.xaxis)
    # A tick beyond the range could fall under the marker for missing values, which has no value on this scale.
    ticks = [tick for tick in candidates if low <= tick <= high]
    if not is_date:
        ticks = _subsample_ticks(ticks, high - low)
    ax.set_xticks(ticks)


def _subsample_ticks(ticks: list[float], axis_span: float) -> list[float]:
    """Return every n-th of the evenly spaced `ticks`, so that their labels do not overlap on a narrow figure."""
    if len(ticks) < 2:
        return ticks
    step = ticks[1] - ticks[0]
    label_length = 1 + max(len(f"{round(tick / step) * step:,.12g}") for tick in ticks)
    characters_per_step = _MAX_AXIS_CHARACTERS * step / axis_span
    stride = math.ceil(label_length / characters_per_step)
    selected_ticks = [tick for tick in ticks if round(tick / step) % stride == 0]
    if len(selected_ticks) < 2:
        return [ticks[0], ticks[-1]]
    return selected_ticks
