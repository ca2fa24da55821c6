"""Migration from format 2, which release 0.2.0 wrote, to format 3."""

from typing import Any

import numpy as np

from potentia.storage.migrations.tables import encode_constant_column, encode_nan_column

# The fields of a run without a declared or detected design. Format 2 has no others.
_PLAIN_DESIGN: dict[str, Any] = {
    "group_column": "",
    "fixed_effects": [],
    "missing": "indicator",
    "imputations": None,
    "has_entry": False,
    "has_unit_root": False,
    "groups_chance_ties": True,
}


def migrate_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return the state in format 3."""
    return state | {
        "schema": _migrate_schema(state["schema"], row_count=state["run"]["rows"]),
        "target": state["target"] | {"censored_labels": [], "entry": ""},
        "findings": None if state["findings"] is None else _migrate_findings(state["findings"]),
        "run": _migrate_run(state["run"]),
        "labels": {"columns": [], "units": [], "values": []},
        "intervals": None if state["intervals"] is None else _migrate_intervals(state["intervals"]),
    }


def _migrate_schema(schema: dict[str, Any], row_count: int) -> dict[str, Any]:
    columns = []
    for column in schema["columns"]:
        # `rows` is 0 if release 0.2.0 loaded a model of format 1 and saved it again.
        new_fields: dict[str, object] = {"rows": column["rows"] or row_count, "missing_ranges": [], "pooled_rows": 0}
        columns.append(column | new_fields)
    return schema | {"columns": columns}


def _migrate_findings(findings: dict[str, Any]) -> dict[str, Any]:
    """Keep the stored estimates. What format 2 did not record is NaN or empty."""
    tables = {name: _migrate_effect_table(findings[name]) for name in ("effect_table", "link_table")}
    return findings | tables | {"survival_table": _migrate_survival_table(findings["survival_table"]), "methods": None}


def _migrate_survival_table(table: dict[str, Any]) -> dict[str, Any]:
    [times] = [column["values"] for column in table["columns"] if column["name"] == "time"]
    has_competing = {"name": "has_competing", "values": np.zeros(len(times), bool)}
    return table | {"columns": [*table["columns"], encode_nan_column("at_risk", len(times)), has_competing]}


def _migrate_effect_table(table: dict[str, Any]) -> dict[str, Any]:
    [std_errors] = [column["values"] for column in table["columns"] if column["name"] == "std_error"]
    row_count = len(std_errors)
    number_names = (
        "regression_std_error",
        "regression_freedom",
        "rows",
        "events",
        "reference_rows",
        "reference_events",
    )
    status_codes = np.isnan(std_errors).astype(np.int32)
    new_columns = [
        *(encode_nan_column(name, row_count) for name in number_names),
        encode_constant_column("adjustment", "", row_count),
        {"name": "status", "dtype": "str", "labels": ["ok", "not recorded"], "codes": status_codes},
    ]
    return table | {"columns": [*table["columns"], *new_columns]}


def _migrate_run(run: dict[str, Any]) -> dict[str, Any]:
    """Add the design, and correct the version of potentia, which release 0.2.0 recorded as 0.1.0."""
    run = run | _PLAIN_DESIGN
    if not run["fingerprint"]:  # Release 0.1.0 did fit this model.
        return run
    versions = dict(run["versions"]) | {"potentia": "0.2.0"}
    return run | {"versions": [[package, version] for package, version in versions.items()]}


def _migrate_intervals(intervals: dict[str, Any]) -> dict[str, Any]:
    """Add the new fields. Format 2 has one fraction of zeros per band, and no test of stationarity."""
    max_fractions = np.zeros_like(intervals["bands"])
    return intervals | {"zero_heights": intervals["bands"], "max_fractions": max_fractions, "is_stationary": True}
