"""The gradients of the families' losses, on SIMD vectors.

`Layout.loss_constants` comes from `Family.engine_constants`, and holds:

- for "tweedie": the variance power and the dispersion;
- for "fractional": the dispersion;
- for "cumulative": the deviation factor of `pool_output_gradients`, then one threshold per output;
- for "hazard": the deviation factor, the number of causes, then each cause's edges of the time intervals.
"""

from potentia.engine.activations import logistic
from potentia.engine.compiling import routine
from potentia.engine.exponential import exp
from potentia.engine.layout import Layout, Workspace
from potentia.engine.passes import get_layer_block
from potentia.engine.simd import VECTOR_WIDTH, Pointer, Vector, broadcast, load, offset_pointer, store, where_less
from potentia.engine.tiles import BLOCK_ROWS

LOSSES = ("squared", "logistic", "softmax", "tweedie", "fractional", "cumulative", "hazard")
SQUARED_LOSS, LOGISTIC_LOSS, SOFTMAX_LOSS, TWEEDIE_LOSS, FRACTIONAL_LOSS, CUMULATIVE_LOSS, HAZARD_LOSS = range(
    len(LOSSES)
)


def count_target_columns(layout: Layout) -> int:
    """Return the number of target values per row that `compute_output_deltas` reads."""
    if layout.loss == HAZARD_LOSS:
        return 3 * int(layout.loss_constants[1]) + 1
    return 1


@routine
def compute_output_deltas(layout: Layout, workspace: Workspace, batch: Pointer, row_count: int) -> None:
    """Fill the last block of `workspace.deltas` with the gradient of the weighted loss with respect to the outputs.

    `batch` has shape (1 + target columns, BLOCK_ROWS), and holds the row weights and then the targets.
    """
    output_count = layout.sizes[layout.depth]
    loss = layout.loss
    constants = layout.loss_constants
    for row in range(0, row_count, VECTOR_WIDTH):
        outputs = offset_pointer(get_layer_block(layout, workspace.activations, layout.depth), row)
        deltas = offset_pointer(get_layer_block(layout, workspace.deltas, layout.depth), row)
        weight = load(batch, row)
        targets = offset_pointer(batch, BLOCK_ROWS + row)
        target = load(targets, 0)
        if loss == SQUARED_LOSS:
            store(deltas, 0, weight * (load(outputs, 0) - target))
        elif loss == LOGISTIC_LOSS:
            store(deltas, 0, weight * (logistic(load(outputs, 0)) - target))
        elif loss == SOFTMAX_LOSS:
            _compute_softmax_deltas(outputs, deltas, output_count, target, weight)
        elif loss == TWEEDIE_LOSS:
            _compute_tweedie_deltas(outputs, deltas, constants, target, weight)
        elif loss == FRACTIONAL_LOSS:
            # Unlike `logistic`, this has a small relative error near 0, where a proportion may lie.
            mean = 1.0 / (1.0 + exp(0 - load(outputs, 0)))
            store(deltas, 0, weight * (mean - target) * (1 / constants[0]))
        elif loss == CUMULATIVE_LOSS:
            _compute_cumulative_deltas(outputs, deltas, output_count, offset_pointer(constants, 1), target, weight)
        else:
            _compute_hazard_deltas(outputs, deltas, output_count, constants, targets, weight)


@routine
def pool_output_gradients(layout: Layout, gradient: Pointer) -> None:
    """Shrink the gradients of an ordinal or survival network's output weights toward their mean over the outputs.

    A gradient's deviation from that mean is multiplied by `loss_constants[0]`. The outputs thus learn one common
    index, and learn deviations from it slowly. Weight decay penalizes the deviations more, by the inverse of that
    factor. The biases are not pooled, and each cause of a survival network is pooled by itself.
    """
    if layout.loss != CUMULATIVE_LOSS and layout.loss != HAZARD_LOSS:
        return
    last_layer = layout.depth - 1
    output_count = layout.sizes[layout.depth]
    deviation_factor = layout.loss_constants[0]
    block_size = output_count
    if layout.loss == HAZARD_LOSS:
        block_size //= int(layout.loss_constants[1])
    for source in range(1, 1 + layout.sizes[last_layer]):
        row_offset = layout.matrix_offsets[last_layer] + source * layout.strides[last_layer]
        for block_start in range(0, output_count, block_size):
            block_gradients = offset_pointer(gradient, row_offset + block_start)
            total = deviation_factor * 0
            for unit in range(block_size):
                total += block_gradients[unit]
            pooled_term = (1 - deviation_factor) * total / block_size
            for unit in range(block_size):
                block_gradients[unit] = deviation_factor * block_gradients[unit] + pooled_term


@routine
def _compute_softmax_deltas(
    outputs: Pointer, deltas: Pointer, output_count: int, target: Vector, weight: Vector
) -> None:
    """Store the gradient of the multinomial log loss. `target` is the index of the class."""
    max_output = load(outputs, 0)
    for unit in range(output_count):
        output = load(outputs, unit * BLOCK_ROWS)
        max_output = where_less(max_output, output, output, max_output)
    normalizer = broadcast(0)
    for unit in range(output_count):
        odds = exp(load(outputs, unit * BLOCK_ROWS) - max_output)
        normalizer = normalizer + odds
        store(deltas, unit * BLOCK_ROWS, odds)
    scale = weight / normalizer
    for unit in range(output_count):
        distance = target - unit
        weighted_indicator = where_less(distance * distance, 0.5, weight, 0)
        store(deltas, unit * BLOCK_ROWS, scale * load(deltas, unit * BLOCK_ROWS) - weighted_indicator)


@routine
def _compute_tweedie_deltas(
    outputs: Pointer, deltas: Pointer, constants: Pointer, target: Vector, weight: Vector
) -> None:
    """Store the gradient of half the Tweedie deviance, divided by the dispersion. Power 1 is Poisson and 2 is gamma."""
    power = constants[0]
    dispersion = constants[1]
    log_mean = load(outputs, 0)
    gradient = exp((2 - power) * log_mean) - target * exp((1 - power) * log_mean)
    store(deltas, 0, weight * gradient * (1 / dispersion))


@routine
def _compute_cumulative_deltas(
    outputs: Pointer, deltas: Pointer, output_count: int, thresholds: Pointer, target: Vector, weight: Vector
) -> None:
    """Store the gradient of the sum over k of the logistic loss of the event `target > k`.

    That loss has the same optimum as the ordinal likelihood, which is so steep near a rare class that Adam stalls.
    """
    for unit in range(output_count):
        probability = logistic(load(outputs, unit * BLOCK_ROWS) + thresholds[unit])
        is_above = where_less(unit, target, 1, 0)
        store(deltas, unit * BLOCK_ROWS, weight * (probability - is_above))


@routine
def _compute_hazard_deltas(
    outputs: Pointer, deltas: Pointer, output_count: int, constants: Pointer, targets: Pointer, weight: Vector
) -> None:
    """Store the gradient of the negative log likelihood of piecewise constant hazards, with one block per cause.

    `targets` has one block for each of `SurvivalTarget.training_columns`. A tied event is at risk for its expected time
    within the tie, which gives the gradient of the likelihood of grouped times.
    """
    cause_count = int(constants[1])
    interval_count = output_count // cause_count
    tie_starts = offset_pointer(targets, cause_count * BLOCK_ROWS)
    entries = offset_pointer(tie_starts, cause_count * BLOCK_ROWS)
    event_output = load(entries, cause_count * BLOCK_ROWS)

    tie_hazard = broadcast(0)
    for cause in range(cause_count):
        edges = offset_pointer(constants, 2 + cause * (interval_count + 1))
        exit_time = load(targets, cause * BLOCK_ROWS)
        tie_start = load(tie_starts, cause * BLOCK_ROWS)
        for interval in range(interval_count):
            offset = (cause * interval_count + interval) * BLOCK_ROWS
            hazard = exp(load(outputs, offset))
            store(deltas, offset, hazard)
            tie_hazard = tie_hazard + hazard * _compute_overlap(tie_start, exit_time, edges, interval)
    tie_fraction = _compute_tie_fraction(tie_hazard)

    for cause in range(cause_count):
        edges = offset_pointer(constants, 2 + cause * (interval_count + 1))
        entry_time = load(entries, cause * BLOCK_ROWS)
        tie_start = load(tie_starts, cause * BLOCK_ROWS)
        end_time = tie_start + tie_fraction * (load(targets, cause * BLOCK_ROWS) - tie_start)
        for interval in range(interval_count):
            unit = cause * interval_count + interval
            expected = load(deltas, unit * BLOCK_ROWS) * _compute_overlap(entry_time, end_time, edges, interval)
            distance = event_output - unit
            observed = where_less(distance * distance, 0.5, 1, 0)
            store(deltas, unit * BLOCK_ROWS, weight * (expected - observed))


@routine
def _compute_overlap(start: Vector, end: Vector, edges: Pointer, interval: int) -> Vector:
    """Return the length of the part of (start, end] that lies between `edges[interval]` and the next edge."""
    low = where_less(start, edges[interval], edges[interval], start)
    high = where_less(edges[interval + 1], end, edges[interval + 1], end)
    return where_less(low, high, high - low, 0)


@routine
def _compute_tie_fraction(x: Vector) -> Vector:
    """Return 1/x - 1/(exp(x) - 1). Below 1 its terms cancel, so a series replaces it, with an error under 4e-5."""
    series = 0.5 + x * (x * x * (1 / 720) - 1 / 12)
    large_x = where_less(x, 1, 1, x)
    return where_less(x, 1, series, 1.0 / large_x - 1.0 / (exp(large_x) - 1.0))
