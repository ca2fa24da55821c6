"""Read the tables that the figures draw, from either a fitted model or `Networks`."""

from collections.abc import Hashable, Sequence

import pandas as pd
from numpy.typing import ArrayLike, NDArray

from potentia.errors import InputError, require_number
from potentia.estimators.base import Estimator
from potentia.estimators.types import PrototypeMethod
from potentia.estimators.view_builders import build_overview
from potentia.networks.ensemble import NetworkEnsemble
from potentia.networks.rows import Table
from potentia.reporting import terminology

type NetworkSource = Estimator | NetworkEnsemble


def get_matrices(source: NetworkSource, member: int, step: int | None) -> list[NDArray]:
    """Return one member's weight matrices, input side first."""
    validate_source(source, step)
    if isinstance(source, NetworkEnsemble):
        return source.get_weights(member)
    return source.weights(member, step=step)


def get_input_names(source: NetworkSource) -> Sequence[str]:
    """Return the names of the rows of the first matrix."""
    if isinstance(source, NetworkEnsemble):
        return source.get_input_names()
    return source.encoded_inputs_.tolist()


def get_layer(source: NetworkSource, member: int, layer: int, step: int | None) -> tuple[pd.DataFrame, bool]:
    """Return one matrix, indexed by input name or unit index, and whether it is the output layer's."""
    matrices = get_matrices(source, member, step)
    require_number("layer", layer, at_least=0, below=len(matrices), integer=True)
    matrix = pd.DataFrame(matrices[layer])
    if layer == 0:
        matrix.index = pd.Index(get_input_names(source))
    return matrix, layer == len(matrices) - 1


def compute_prototype(
    source: NetworkSource,
    method: PrototypeMethod,
    step: int | None,
    outcome: Hashable,
    X: Table | None,
    y: ArrayLike | None = None,
    *,
    members: bool = False,
) -> pd.DataFrame:
    """Return the prototype's rows for one outcome, by default the first."""
    validate_source(source, step)
    if isinstance(source, NetworkEnsemble):
        if y is None and not members:
            raise InputError("X and y are required: the supposed prototype of Networks is computed from them.")
        table = source.compute_prototype(X, y, method, members=members)
    elif X is None and y is None:
        table = source.prototype(method, step, members=members)
    else:
        raise InputError("X and y are only for Networks. A fitted model's prototype is that of its training rows.")
    name = select_outcome(source, outcome)
    if isinstance(table.index, pd.MultiIndex):
        return table.loc[name]
    return table


def select_outcome(source: NetworkSource, outcome: Hashable) -> str:
    """Return the name of the output for `outcome`, by default the first."""
    if not isinstance(source, NetworkEnsemble):
        return terminology.choose_outcome(source.fitted_.target.index_names, outcome)
    if str(outcome) in source.output_names:
        return str(outcome)
    return terminology.choose_outcome(source.output_names, outcome)


def describe_outcome(source: NetworkSource, outcome: Hashable) -> str:
    """Return the phrase for `outcome` in an axis label."""
    name = select_outcome(source, outcome)
    if not isinstance(source, NetworkEnsemble):
        return terminology.describe_event(build_overview(source), name)
    return f"class {name}" if source.classes else f"output {name}"


def validate_source(source: NetworkSource, step: int | None) -> None:
    """Raise `InputError` unless `source` is a potentia model, or `Networks` without a `step`."""
    if isinstance(source, NetworkEnsemble):
        if step is not None:
            raise InputError(f"step must be None for Networks, not {step!r}. Use model.get_networks(step).")
    elif not hasattr(type(source), "get_networks"):
        raise InputError(
            f"Expected a potentia model or Networks, not {type(source).__name__}. "
            "Convert it with Networks.from_sklearn or Networks.from_torch."
        )
