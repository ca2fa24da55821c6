"""The nodes that turn the raw prediction into the output of `predict` or `predict_proba`, for each family."""

from typing import cast

import numpy as np

from potentia.deployment.onnx.graph import Graph
from potentia.families import Family
from potentia.families.ordinal import MIN_GAP_FRACTION, Ordinal


def add_response(graph: Graph, raw_prediction: str, family: Family) -> str:
    """Add the response: class probabilities of shape (n_rows, n_classes) in the family's order, or else (n_rows,)."""
    match family.name:
        case "gaussian":
            return graph.Squeeze(raw_prediction, [1])
        case "poisson" | "gamma" | "tweedie":
            return graph.Exp(graph.Squeeze(raw_prediction, [1]))
        case "fractional":
            return _add_expit(graph, graph.Squeeze(raw_prediction, [1]))
        case "binomial":
            return _add_expit(graph, graph.Mul(raw_prediction, [-1.0, 1.0]))
        case "multinomial":
            return graph.Softmax(raw_prediction, axis=1)
        case "ordinal":
            return _add_ordinal_probabilities(graph, raw_prediction, cast(Ordinal, family))
        case "survival" | "competing_risks":
            return graph.Squeeze(graph.MatMul(raw_prediction, family.index_weights[:, np.newaxis]), [1])
    raise NotImplementedError(f"The ONNX export has no response for the family {family.name!r}.")


def _add_ordinal_probabilities(graph: Graph, raw_prediction: str, family: Ordinal) -> str:
    """Add the family's cumulative logits, and return the differences of adjacent cumulative probabilities."""
    thresholds = np.array(family.thresholds)
    unsorted_logits = graph.Add(raw_prediction, (1 - MIN_GAP_FRACTION) * thresholds)
    sorted_logits = graph.add_descending_sort(unsorted_logits, len(thresholds))
    exceedance = _add_expit(graph, graph.Add(sorted_logits, MIN_GAP_FRACTION * thresholds))
    at_least_class = graph.Pad(exceedance, [0, 1, 0, 0], 1.0)
    above_class = graph.Pad(exceedance, [0, 0, 0, 1], 0.0)
    return graph.Sub(at_least_class, above_class)


def _add_expit(graph: Graph, logits: str) -> str:
    """Add 1 / (1 + exp(-logits)). A runtime's Sigmoid operator may round small probabilities to 0."""
    return graph.Div(1.0, graph.Add(graph.Exp(graph.Neg(logits)), 1.0))
