"""Kamimura's measures at each recorded step of each member.

They are stored as one wide table, with a column per prototype method or per layer where a measure depends on one.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia import measures
from potentia.collective.inputs import PrototypeInputs
from potentia.collective.prototype import estimate_member_prototypes
from potentia.collective.snapshots import Snapshots
from potentia.errors import InputError
from potentia.networks.layers import LAYER_MEASURES, measure_matrix
from potentia.networks.prototypes import compute_significant_ratio, compute_similarity
from potentia.prediction.predictor import Predictor

HISTORY_METHODS = ("slopes", "product")
_COMMON_COLUMNS = ("member", "step", "validation_loss", "joint_information", *LAYER_MEASURES)
_PROTOTYPE_MEASURES = ("ratio_potentiality", "divergence", "significant_ratio_potentiality", "similarity")
#: The columns that every history has. The others are optional.
REQUIRED_COLUMNS = (
    *_COMMON_COLUMNS,
    *(f"{measure} by {method}" for method in HISTORY_METHODS for measure in ("ratio_potentiality", "divergence")),
)


def measure_weights(snapshots: Snapshots) -> dict[str, NDArray]:
    """Return the columns that depend on the weights alone: each layer's measures, and their means over layers."""
    first_weights = snapshots.layers[0][:, 1:].astype(np.float64)  # Their squares may overflow float32.
    columns = {"joint_information": measures.member_information(first_weights)}
    by_layer = [measure_matrix(layer[:, 1:].astype(np.float64)) for layer in snapshots.layers]
    for measure in LAYER_MEASURES:
        columns[measure] = np.mean([values[measure] for values in by_layer], axis=0)
        for layer, values in enumerate(by_layer):
            columns[f"{measure} of layer {layer}"] = values[measure].astype(np.float32)
    return columns


def measure_prototypes(
    predictor: Predictor, inputs: PrototypeInputs, snapshots: Snapshots, supposed: NDArray, is_significant: NDArray
) -> dict[str, NDArray]:
    """Return the columns that compare each entry's estimated prototype with the supposed one."""
    columns: dict[str, NDArray] = {}
    for method in HISTORY_METHODS:
        estimated = estimate_member_prototypes(predictor, inputs, snapshots.layers, snapshots.slopes, method)
        values = {
            "ratio_potentiality": measures.ratio_potentiality(estimated, supposed, axis=-2).mean(axis=-1),
            "divergence": measures.divergence(estimated, supposed, axis=-2).mean(axis=-1),
            "significant_ratio_potentiality": compute_significant_ratio(estimated, supposed, is_significant),
            "similarity": compute_similarity(estimated, supposed),
        }
        columns |= {f"{measure} by {method}": values[measure] for measure in _PROTOTYPE_MEASURES}
    return columns


def validate_method(method: str) -> None:
    if method not in HISTORY_METHODS:
        raise InputError(f"method must be {' or '.join(map(repr, HISTORY_METHODS))}, not {method!r}.")


def select_method(history: pd.DataFrame, method: str) -> pd.DataFrame:
    """Return one row per member and step. A measure that `history` lacks is NaN."""
    names = {f"{measure} by {method}": measure for measure in _PROTOTYPE_MEASURES}
    return history.reindex(columns=[*_COMMON_COLUMNS, *names]).rename(columns=names)


def select_layers(history: pd.DataFrame, snapshots: Snapshots | None, layer_count: int) -> pd.DataFrame:
    """Return one row per member, step and layer. Measures that `history` lacks are computed from `snapshots`."""
    if "entropy of layer 0" not in history:
        if snapshots is None:
            raise InputError(
                "by_layer=True is not available: the model has neither measures by layer nor recorded weights. "
                "Fit it again."
            )
        history = pd.DataFrame({"member": snapshots.members, "step": snapshots.steps, **measure_weights(snapshots)})
    columns = {
        "member": history["member"].to_numpy().repeat(layer_count),
        "step": history["step"].to_numpy().repeat(layer_count),
        "layer": np.tile(np.arange(layer_count), len(history)),
    }
    for measure in LAYER_MEASURES:
        names = [f"{measure} of layer {layer}" for layer in range(layer_count)]
        columns[measure] = history[names].to_numpy(np.float64).ravel()
    return pd.DataFrame(columns)


def find_optimal_steps(history: pd.DataFrame) -> Sequence[int]:
    """Return the step with the lowest validation loss of each member, and then that of the members' mean."""
    losses = history.pivot(index="step", columns="member", values="validation_loss").ffill()
    return [*losses.idxmin().tolist(), int(losses.mean(axis=1).idxmin())]
