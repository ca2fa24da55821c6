"""Migration from format 1, which release 0.1.0 wrote, to format 2."""

import re
from typing import Any

from potentia.storage.migrations.tables import (
    encode_constant_column,
    encode_empty_table,
    encode_nan_column,
    encode_table,
)

_FAMILY_BY_TASK = {"regression": "gaussian", "binary": "binomial", "multiclass": "multinomial"}
# Format 1 has no field for a column's unit, and records a percent sign only by this note.
_PERCENT_NOTE = "The sign '%' was dropped, and the numbers kept as written."


def migrate_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return the state in format 2. It has no input profiles, prediction intervals or temporal holdout."""
    return {
        "schema": _migrate_schema(state["schema"], row_count=state["run"]["rows"]),
        "target": _migrate_target(state["target"]),
        "predictor": _migrate_predictor(state["ensemble"]),
        "importances": state["importances"],
        "collective": None if state["collective"] is None else _migrate_collective(state["collective"]),
        "findings": None if state["reading"] is None else _migrate_findings(state["reading"]),
        "run": migrate_run(state["run"]),
        "profiles": [],
        "intervals": None,
        "later": None,
    }


def _migrate_schema(schema: dict[str, Any], row_count: int) -> dict[str, Any]:
    columns = []
    for column in schema["columns"]:
        new_fields = {
            "notes": _wrap_messages(column["notes"], "note"),
            "rows": row_count,
            "unit": "%" if _PERCENT_NOTE in column["notes"] else "",
            "codes": [],
        }
        columns.append(column | new_fields)
    return schema | {"columns": columns}


def _migrate_target(target: dict[str, Any]) -> dict[str, Any]:
    return _select_keys(target, "name", "labels", "positive", "dtype") | {
        "family": _encode_family(target["task"], class_count=len(target["labels"])),
        "exposure": "",
        "event": "",
        "event_label": "",
    }


def _migrate_predictor(ensemble: dict[str, Any]) -> dict[str, Any]:
    """Split the matrix `scaling` into one vector per column, and replace the task with a family."""
    encoding = dict(ensemble["encoding"])
    scaling_vectors = encoding.pop("scaling").T.copy()
    encoding |= zip(("low", "high", "centre", "scale", "softness"), scaling_vectors, strict=True)
    return _select_keys(ensemble, "layers", "activations", "offset", "scale") | {
        "encoding": encoding,
        "family": _encode_family(ensemble["task"], class_count=ensemble["layers"][-1].shape[-1]),
    }


def _migrate_collective(collective: dict[str, Any]) -> dict[str, Any]:
    inputs = dict(collective["terms"])
    inputs["loadings"] = inputs.pop("slopes")
    return _select_keys(collective, "supposed", "slopes", "fidelity", "history", "snapshots") | {"inputs": inputs}


def _migrate_findings(findings: dict[str, Any]) -> dict[str, Any]:
    """Convert the findings, whose effects are those of a shift of all rows. The tables added since are empty."""
    effect_table, link_table = _split_effect_table(findings["effect_table"])
    unchanged = _select_keys(
        findings, "outcomes", "input_table", "curve_table", "pair_table", "score_table", "calibration_table", "skill"
    )
    return unchanged | {
        "estimand": "shift",
        "effect_table": effect_table,
        "link_table": link_table,
        "set_table": _migrate_set_table(findings["set_table"]),
        "grid_table": encode_empty_table(
            text_names=("first", "second", "outcome", "first_label", "second_label"),
            number_names=("first_value", "second_value", "effect", "rows"),
        ),
        "survival_table": encode_empty_table(
            text_names=("input", "value"), number_names=("time", "survival", "std_error", "freedom")
        ),
        "notes": _migrate_diagnostics(findings),
    }


def _split_effect_table(table: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the effects on the response scale and on the link scale, which format 1 stores in one table."""
    columns = {column["name"]: column for column in table["columns"]}
    link_columns = {}
    for name in ("effect", "std_error", "regression"):
        link_columns[name] = columns.pop(f"link_{name}") | {"name": name}
    columns["model"] = encode_nan_column("model", row_count=len(columns["effect"]["values"]))
    response_table = encode_table(list(columns.values()))
    link_table = encode_table(list((columns | link_columns).values()))
    return response_table, link_table


def _migrate_set_table(table: dict[str, Any]) -> dict[str, Any]:
    """Add the columns of later formats. In format 1, all sets are collinear and their direction is not tested."""
    row_count = len(table["columns"][-1]["values"])
    new_columns = [
        encode_nan_column("q_value", row_count),
        encode_constant_column("pattern", "not tested", row_count),
        encode_constant_column("kind", "collinear", row_count),
    ]
    return encode_table([*table["columns"], *new_columns])


def migrate_run(run: dict[str, Any]) -> dict[str, Any]:
    """Return the fit's metadata, with the method and the activations parsed from their descriptions."""
    unchanged = {key: value for key, value in run.items() if key not in ("method", "activation", "warnings")}
    new_fields = {
        "observations": run["rows"],
        "events": None,
        "strata": None,
        "fingerprint": "",
        "monotone": [],
        "activations": run["activation"].split(" or "),
        "notes": _migrate_diagnostics(run),
    }
    return unchanged | new_fields | _parse_method(run["method"])


def _parse_method(method: str) -> dict[str, Any]:
    """Parse one of three phrases, with the selected configurations or the rule's settings in parentheses."""
    if method == "plain backpropagation":
        return {"rule": None, "rule_settings": [], "recipes": []}
    name, _, details = method.removesuffix(")").partition("(")
    if name.startswith("neutralized potentiality per input"):
        member_counts = []
        for entry in details.split(", "):  # Such as "3 sparse, 2 balanced".
            member_count, config_name = entry.split(" ", 1)
            member_counts.append([config_name, int(member_count)])
        return {"rule": "auto", "rule_settings": [], "recipes": member_counts}
    settings = [setting.split("=", 1) for setting in re.split(r", (?=\w+=)", details) if setting]
    return {"rule": name, "rule_settings": settings, "recipes": []}


def _migrate_diagnostics(record: dict[str, Any]) -> list[dict[str, Any]]:
    return _wrap_messages(record["warnings"], "warning") + _wrap_messages(record["notes"], "note")


def _wrap_messages(messages: list[str], severity: str) -> list[dict[str, Any]]:
    """Return encoded diagnostics that hold `messages`. Format 1 stores text instead of kinds and facts."""
    return [
        {"kind": "stored_text", "severity": severity, "columns": [], "facts": [["text", message]]}
        for message in messages
    ]


def _select_keys(record: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: record[key] for key in keys}


def _encode_family(task: str, class_count: int) -> dict[str, Any]:
    parameters = [class_count] if task == "multiclass" else []
    return {"name": _FAMILY_BY_TASK[task], "parameters": parameters}
