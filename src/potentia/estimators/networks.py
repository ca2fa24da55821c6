"""The public class for networks from any library."""

from os import PathLike

import pandas as pd
from numpy.typing import ArrayLike, NDArray

from potentia.data.alignment import require_aligned_indexes
from potentia.networks.ensemble import NetworkEnsemble
from potentia.networks.rows import Table

# The number of connections in the report's diagram of a network.
_REPORT_CONNECTION_COUNT = 60


class Networks(NetworkEnsemble):
    """One or more multi-layer networks with the same inputs and outputs, as plain arrays of shape (fan_in, fan_out).

    Create it with `from_sklearn`, `from_torch`, `from_arrays` or a fitted model's `get_networks`. It is immutable, and
    holds copies of the weights.

    Parameters
    ----------
    members : tuple of Member
        The networks. The class methods build them.
    input_names : tuple of str, optional
        The names of the inputs. If they are set, the columns of a frame `X` are matched by name.
    classes : tuple, optional
        Declares the outputs to be logits, and gives their labels. A single output is the logit of the second label.
    has_softmax : bool, default=False
        Whether the outputs are logits of a softmax. `classes` implies it for several outputs.
    output_scale : float, default=1.0
        A factor that multiplies the last layer's values.

    Attributes
    ----------
    member_count : int
        The number of networks.
    input_count, output_count : int
        The number of inputs and of outputs of each network.
    input_names : tuple of str, or None
        The names of the inputs.
    classes : tuple, or None
        The class labels, if the outputs are logits.
    output_names : tuple of str
        The name of each output in the tables.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.neural_network import MLPClassifier
    >>> X, y = make_classification(random_state=0)
    >>> networks = Networks.from_sklearn(MLPClassifier(max_iter=1000, random_state=0).fit(X, y))
    >>> networks.compute_prototype(X, y).shape
    (20, 6)
    """

    def write_report(
        self,
        path: str | PathLike[str],
        X: Table,
        y: ArrayLike | None = None,
        *,
        image_shape: tuple[int, int] | None = None,
    ) -> None:
        """Write the prototype, the Hinton diagram, the layers' measures and the strongest connections as one page.

        Parameters
        ----------
        path : str or path-like
            The HTML file to write. It is self-contained.
        X : DataFrame, array or tensor of shape (n_rows, n_inputs)
            The rows that the prototype is computed from.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
            Class labels or numeric targets. With them, the page compares the estimated with the supposed prototype.
        image_shape : tuple of int, optional
            The height and width, if the inputs are pixels. The page then also shows the prototypes as images.
        """
        # matplotlib is slow to import, and only the report needs it.
        from potentia.reporting.html.network_sections import NetworkTables, write_networks_report
        from potentia.reporting.plots.weights import validate_image_shape

        if image_shape is not None:
            validate_image_shape(image_shape, self.input_count)
        rows = self._read_rows(X)
        tables = NetworkTables(
            prototype=self.compute_prototype(X, y),
            member_prototypes=self.compute_prototype(X, members=True),
            joint_prototypes=self.compute_prototype(X, method="joint", members=True),
            fidelity=self.compute_fidelity(X),
            layers=self.measure_layers(),
            first_layer=pd.DataFrame(self.get_weights(0)[0], rows.input_names),
            pruned_weights=self.prune_weights(_REPORT_CONNECTION_COUNT, relative=True).get_weights(0),
            output_labels=self.output_labels,
            layer_sizes=[member.layer_sizes for member in self.members],
            row_count=len(rows),
            image_shape=image_shape,
        )
        write_networks_report(tables, path)

    def _read_targets(self, X: Table, y: ArrayLike, row_count: int) -> NDArray:
        require_aligned_indexes(X=X, y=y)
        return super()._read_targets(X, y, row_count)
