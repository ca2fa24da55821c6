"""The options that label the columns, and that choose the formats and the rows of the tables for a paper."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Self

from typer import Context

from potentia.cli import options
from potentia.cli.column_settings import parse_assignments, parse_value_labels
from potentia.data.labels import clean_text
from potentia.errors import InputError
from potentia.estimators.analysis import Analysis
from potentia.estimators.base import Estimator
from potentia.estimators.view_builders import build_findings_view, build_focus_view, build_overview, select_inputs
from potentia.io.atomic_write import Writer
from potentia.reporting import terminology
from potentia.reporting.tables.analysis_table import build_focus_tables
from potentia.reporting.tables.files import write_paper_tables
from potentia.reporting.tables.model_tables import build_model_tables


@dataclass(frozen=True)
class TableOptions:
    """Each field has the name of its option."""

    label: Sequence[str] = ()
    unit: Sequence[str] = ()
    value_label: Sequence[str] = ()
    row: Sequence[str] = ()
    tables: Sequence[str] = ()

    @classmethod
    def from_context(cls, context: Context) -> Self:
        return cls(**options.get_option_values(context, *(field.name for field in fields(cls))))

    @property
    def inputs(self) -> list[str] | None:
        """The `inputs` argument of `write_effects`."""
        return [clean_text(name) for name in self.row] or None

    def parse_labels(self, column_names: Sequence[str]) -> dict[str, Any]:
        """Return the keyword arguments of `set_labels`."""
        return {
            "labels": parse_assignments(self.label, column_names, "--label", "COLUMN=TEXT, such as sbp=Pressure"),
            "units": parse_assignments(self.unit, column_names, "--unit", "COLUMN=UNIT, such as age=years"),
            "value_labels": parse_value_labels(self.value_label, column_names),
        }

    def list_filenames(self, *, has_focus: bool) -> list[str]:
        """Return the names of the files that `fit` writes for --tables."""
        if self.row and not self.tables:
            raise InputError("--row selects the rows of --tables. Add --tables docx, tex or md.")
        stems = ("effects", "focus") if has_focus else ("effects",)
        return list(dict.fromkeys(f"{stem}.{suffix}" for stem in stems for suffix in self.tables))

    def build_effect_writers(self, model: Estimator, steps: dict[str, float]) -> dict[str, Writer]:
        """Return the writer of each file of effects, which holds the differences and any ratios."""
        if not self.tables:
            return {}
        view = build_findings_view(model, steps=steps)
        names = select_inputs(self.inputs, [view])
        scales = ["response", "link"] if view.target.family.ratio_column else ["response"]
        if terminology.should_lead_with_ratios(view):
            scales.reverse()
        tables = [table for scale in scales for table in build_model_tables(view, scale, names)]
        return {f"effects.{suffix}": partial(write_paper_tables, tables) for suffix in self.tables}

    def build_focus_writers(self, model: Estimator, analysis: Analysis, **question: Any) -> dict[str, Writer]:
        """Return the writer of each file of the --focus input. `question` has the arguments of `Analysis.effect`."""
        if not self.tables:
            return {}
        focus = build_focus_view(build_overview(model, with_findings=False), analysis, **question)
        return {f"focus.{suffix}": partial(write_paper_tables, build_focus_tables(focus)) for suffix in self.tables}
