"""Compute, during the fit, the parts of the collective interpretation that need the training rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia import parallel
from potentia.collective import history, prototype
from potentia.collective.inputs import build_raw_inputs, fit_inputs
from potentia.collective.interpretation import CollectiveInterpretation
from potentia.collective.snapshots import Snapshots
from potentia.data.sample import Sample
from potentia.engine.encoded_table import EncodedTable
from potentia.engine.layout import Workspace
from potentia.engine.network import Network, split_layers
from potentia.families import Family
from potentia.networks.prototypes import compute_fidelity, find_significant
from potentia.training.train import TrainingResult

# The row budgets of the slopes, over all indices: for the final weights, and for each recorded step.
_SLOPE_ROWS = 4096
_SLOPE_ROWS_PER_STEP = 256
# With more indices than this, each still gets this fraction of a budget.
_MAX_BUDGET_DIVISOR = 16


@dataclass(frozen=True)
class _ShuffledRows:
    """Rows in random order, so that any prefix is a random sample too."""

    encoded: EncodedTable
    weights: NDArray[np.float64]
    family: Family

    def get_first_indices(self, row_count: int) -> NDArray[np.int32]:
        return np.arange(min(len(self.weights), row_count), dtype=np.int32)

    def compute_slopes(self, network: Network, workspace: Workspace, row_budget: int) -> NDArray[np.float32]:
        """Return the mean slopes. Each index needs a backward pass, so `row_budget` is divided between the indices."""
        indices = self.get_first_indices(row_budget // min(self.family.reported_index_count, _MAX_BUDGET_DIVISOR))
        preactivations = network.compute_preactivations(workspace, self.encoded, indices)
        return prototype.compute_mean_slopes(network, workspace, preactivations, self.weights[indices], self.family)


@dataclass(frozen=True)
class _MemberResult:
    slopes: NDArray[np.float32]
    outputs: NDArray[np.float64]
    history: pd.DataFrame
    snapshots: Snapshots | None


def compute_collective(
    sample: Sample, training: TrainingResult, seed: int, keep_steps: bool
) -> CollectiveInterpretation:
    """Compute the prototypes and the history. With `keep_steps`, the result holds the weights of each recorded step."""
    predictor = training.predictor
    encoding = predictor.encoding
    family = predictor.family
    sample_size = prototype.compute_sample_size(predictor, len(sample.y))
    indices = np.random.default_rng([seed, 2]).choice(len(sample.y), sample_size, replace=False)
    row_weights = np.ones(sample_size) if sample.design.weights is None else sample.design.weights[indices]
    rows = _ShuffledRows(encoding.encode_rows(sample.columns, indices), row_weights, family)
    raw_inputs = build_raw_inputs(encoding, sample.columns, indices)
    inputs = fit_inputs(sample.schema, encoding, rows.encoded, raw_inputs)
    supposed = prototype.compute_supposed_prototype(family, raw_inputs, sample.y[indices], row_weights)
    is_significant = find_significant(
        supposed, prototype.compute_sample_size(predictor, sample.design.observation_count)
    )
    loss_scale = family.compute_loss_scale(predictor.offset, predictor.scale)

    def measure_member(member: int) -> _MemberResult:
        network = predictor.networks[member]
        workspace = predictor.allocate_workspace()
        snapshots = _build_snapshots(training, member, workspace, rows)
        losses = loss_scale * family.to_reported_loss(np.array(training.traces[member].losses))
        columns = {"member": snapshots.members, "step": snapshots.steps, "validation_loss": losses}
        columns |= history.measure_weights(snapshots)
        columns |= history.measure_prototypes(predictor, inputs, snapshots, supposed, is_significant)
        return _MemberResult(
            slopes=rows.compute_slopes(network, workspace, _SLOPE_ROWS),
            outputs=network.compute_outputs(workspace, rows.encoded, rows.get_first_indices(_SLOPE_ROWS)),
            history=pd.DataFrame(columns),
            snapshots=snapshots if keep_steps else None,
        )

    results = list(parallel.map_parallel(measure_member, range(predictor.member_count)))
    slopes = np.array([result.slopes for result in results])
    estimated = prototype.estimate_member_prototypes(predictor, inputs, predictor.layers, slopes, "slopes").mean(axis=0)
    prototype_outputs = raw_inputs[:_SLOPE_ROWS] @ inputs.compute_coefficients(encoding, estimated)
    outputs = prototype.combine_outputs(np.mean([result.outputs for result in results], axis=0), family)
    member_snapshots = [result.snapshots for result in results if result.snapshots is not None]
    return CollectiveInterpretation(
        inputs=inputs,
        supposed=supposed,
        slopes=slopes,
        fidelity=compute_fidelity(outputs, prototype_outputs),
        history=pd.concat([result.history for result in results], ignore_index=True),
        snapshots=Snapshots.concatenate(member_snapshots) if keep_steps else None,
    )


def _build_snapshots(training: TrainingResult, member: int, workspace: Workspace, rows: _ShuffledRows) -> Snapshots:
    predictor = training.predictor
    trace = training.traces[member]
    states = trace.parameters or [predictor.networks[member].parameters]
    network = predictor.create_network(member)
    return Snapshots(
        members=np.full(len(states), member, np.int64),
        steps=np.array(trace.steps, np.int64),
        layers=tuple(map(np.ascontiguousarray, split_layers(predictor.layout, np.array(states)))),
        slopes=np.array(
            [rows.compute_slopes(network.set_parameters(state), workspace, _SLOPE_ROWS_PER_STEP) for state in states]
        ),
    )
