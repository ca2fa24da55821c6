"""The output of `fit --json` and `report --json`."""

import json
import math
from dataclasses import asdict
from typing import Any

import pandas as pd

from potentia.cli import terminal
from potentia.diagnostics.messages import format_diagnostic
from potentia.estimators.base import Estimator
from potentia.fitted import Run


def print_findings_json(
    model: Estimator, output_files: dict[str, str], focus_table: pd.DataFrame | None = None, **effect_options: Any
) -> None:
    """Print the findings of `model` as one JSON object.

    `output_files` maps the name of each written file to its path. `effect_options` are passed to `model.effects`.
    """
    effects = model.effects(**effect_options)
    target = model.fitted_.target
    run = model.fitted_.run
    findings = model.fitted_.findings
    assert findings is not None  # Otherwise `effects` has raised.
    run_fields = {name: value for name, value in asdict(run).items() if name != "diagnostics"}
    run_notes = [diagnostic for diagnostic in run.diagnostics if diagnostic.severity == "note"]
    document = {
        "target": target.name,
        "task": target.task,
        "classes": target.labels,
        "outcomes": target.outcomes,
        **run_fields,
        "method": _describe_method(run),
        "activation": " or ".join(run.activations),
        "notes": [format_diagnostic(diagnostic) for diagnostic in (*run_notes, *findings.diagnostics)],
        "warnings": [format_diagnostic(diagnostic) for diagnostic in (*run.warnings, *findings.warnings)],
        "skill": findings.skill,
        "fidelity": model.fidelity_,
        "scores": model.scores().reset_index(),
        "inputs": model.inputs().reset_index(),
        "effects": effects,
        "interactions": model.interactions(),
        "sets": model.sets(),
        "columns": model.columns().reset_index(),
    }
    if focus_table is not None:
        document["focus"] = focus_table
    document["files"] = output_files
    json_values = {key: _to_json_value(value) for key, value in document.items()}
    terminal.print_to_stdout(json.dumps(json_values, indent=2, allow_nan=False))


def _describe_method(run: Run) -> str:
    if run.rule is None:
        return "plain backpropagation"
    if run.rule == "auto":
        config_counts = ", ".join(f"{count} {name}" for name, count in run.recipes.items())
        return f"neutralized potentiality per input, in recipes chosen on validation rows ({config_counts})"
    settings = ", ".join(f"{name}={value}" for name, value in run.rule_settings.items())
    return f"{run.rule}({settings})"


def _to_json_value(value: object) -> object:
    """Convert a frame to a list of records, and a non-finite float, which JSON lacks, to None.

    `DataFrame.to_json` would round small p-values to a few digits.
    """
    if isinstance(value, pd.DataFrame):
        return [{name: _to_json_value(cell) for name, cell in row.items()} for row in value.to_dict("records")]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
