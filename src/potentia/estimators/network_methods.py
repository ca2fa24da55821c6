"""The estimators' methods that return the members' weights, and what is derived from them."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.collective import history, prototype
from potentia.collective.features import expand_features, extract_members
from potentia.collective.inputs import name_features
from potentia.data.types import TableLike
from potentia.errors import InputError, require_number
from potentia.estimators.fitted_model import FittedModel
from potentia.estimators.networks import Networks
from potentia.estimators.types import HistoryMethod, PrototypeMethod
from potentia.networks.prototypes import build_index, tabulate_members, tabulate_prototype


class NetworksMixin(FittedModel):
    """Methods that interpret the weights of the ensemble's networks."""

    @property
    def fidelity_(self) -> float:
        """The fraction of the variance of the ensemble's linear predictor that the default prototype reproduces."""
        return self._collective.fidelity

    @property
    def encoded_inputs_(self) -> pd.Index:
        """The names of the features that the first layer reads, which are the rows of ``weights(member)[0]``."""
        names, _ = name_features(self._fitted.schema, self._fitted.predictor.encoding)
        return pd.Index(names, name="input")

    def prototype(
        self, method: PrototypeMethod = "slopes", step: int | None = None, members: bool = False
    ) -> pd.DataFrame:
        """Compress each member to a network without hidden layers, and average the members.

        Parameters
        ----------
        method : {"slopes", "product", "joint"}, default="slopes"
            The mean gradient on the training rows, the plain product of the matrices, or the collective weights of
            Eq. 11 and 12 of the 2016 paper.
        step : int, optional
            A step that `history` lists, of a model that was fitted with a rule or with ``potentiality=None``. By
            default, each member's final weights are used.
        members : bool, default=False
            Whether to return each member's weights, with one column per ``member``, in place of the columns below.

        Returns
        -------
        DataFrame
            One row per standardized input, missing-value indicator and level. The index is ``input`` or, with more
            than two unordered classes, ``outcome`` and ``input``.

            - ``weight``: the estimated prototype, which is the mean of the members' weights.
            - ``spread``: their standard deviation.
            - ``agreement``: the fraction of members whose weight has the sign of the mean.
            - ``correlation``: the supposed prototype, which is the input's correlation with the target.
            - ``ratio``: the individual ratio of the estimated to the supposed prototype.
            - ``significant``: whether the correlation exceeds its sampling error.

        Raises
        ------
        InputError
            If the model was fitted with ``interpret=False``, or has no weights for `step`.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> from potentia import PotentialityRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = pd.DataFrame({"dose": rng.normal(size=300), "age": rng.normal(50, 10, size=300)})
        >>> y = 2 * X["dose"] + rng.normal(size=300)
        >>> model = PotentialityRegressor(random_state=0).fit(X, y)
        >>> model.prototype()["weight"].idxmax()
        'dose'
        """
        collective = self._collective
        predictor = self._fitted.predictor
        layers, slopes = self._get_layers_and_slopes(step)
        member_prototypes = prototype.estimate_member_prototypes(predictor, collective.inputs, layers, slopes, method)
        index = build_index(collective.inputs.labels, self._fitted.target.index_names)
        if members:
            return tabulate_members(member_prototypes, index)
        sample_size = prototype.compute_sample_size(predictor, self._fitted.run.observations)
        return tabulate_prototype(member_prototypes, index, collective.supposed, sample_size)

    def history(self, method: HistoryMethod = "slopes", by_layer: bool = False) -> pd.DataFrame:
        """Return the validation loss and Kamimura's measures at each recorded step of training.

        A model that was fitted with a rule, or with ``potentiality=None``, records every step. The default method
        records up to eight.

        Parameters
        ----------
        method : {"slopes", "product"}, default="slopes"
            How the estimated prototype in the measures is computed, as in `prototype`.
        by_layer : bool, default=False
            Whether to return one row per member, step and layer, with the columns ``member``, ``step``, ``layer``,
            ``potentiality`` and ``entropy``.

        Returns
        -------
        DataFrame
            One row per member and recorded step. The index is a range.

            - ``member``, ``step``: the member's index, and the step.
            - ``validation_loss``: on the rows that the member held out.
            - ``joint_information``: how concentrated the first layer's weights are.
            - ``potentiality``: the mean of ``|w| / max |w|``, averaged over the layers.
            - ``entropy``: that of ``|w| / sum |w|``, averaged over the layers.
            - ``ratio_potentiality``, ``divergence``: the two comparisons of the estimated with the supposed prototype
              that `potentia.measures` defines.
            - ``significant_ratio_potentiality``: the ratio potentiality of the inputs with a significant correlation,
              or NaN if there are none.
            - ``similarity``: the cosine of the two signed prototypes.

        Raises
        ------
        InputError
            If the model was fitted with ``interpret=False``.
        """
        history.validate_method(method)
        collective = self._collective
        if by_layer:
            return history.select_layers(collective.history, collective.snapshots, len(self._fitted.predictor.layers))
        return history.select_method(collective.history, method)

    def weights(self, member: int, step: int | None = None) -> list[NDArray[np.float64]]:
        """Return one member's weight matrices, without the biases.

        Parameters
        ----------
        member : int
            The index of the member, from 0.
        step : int, optional
            A step that `history` lists, of a model that was fitted with a rule or with ``potentiality=None``. By
            default, each member's final weights are used.

        Returns
        -------
        list of ndarray
            One matrix per layer, input side first, each of shape (fan_in, fan_out). `encoded_inputs_` names the first
            matrix's rows.
        """
        predictor = self._fitted.predictor
        require_number("member", member, at_least=0, below=predictor.member_count, integer=True)
        matrices = [layer[member, 1:].astype(np.float64) for layer in self._get_layers(step)]
        _, feature_order = name_features(self._fitted.schema, predictor.encoding)
        matrices[0] = matrices[0][feature_order]
        return matrices

    def get_networks(self, step: int | None = None) -> Networks:
        """Return the members as ordinary networks, whose inputs are ``encode_features(X)``.

        Parameters
        ----------
        step : int, optional
            A step that `history` lists, of a model that was fitted with a rule or with ``potentiality=None``. By
            default, each member's final weights are used.

        Returns
        -------
        Networks
            The mean of their outputs is the model's raw prediction.
        """
        predictor = self._fitted.predictor
        names, feature_order = name_features(self._fitted.schema, predictor.encoding)
        members = extract_members(predictor, self._get_layers(step), feature_order)
        return Networks(members, tuple(names), self._get_output_classes(), output_scale=predictor.scale)

    def encode_features(self, X: TableLike) -> pd.DataFrame:
        """Encode rows as the features that the first layer reads.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.

        Returns
        -------
        DataFrame
            On the index of `X`, one column for each of `encoded_inputs_`: linear terms, ramps, missing-value
            indicators and levels.
        """
        encoding = self._fitted.predictor.encoding
        names, feature_order = name_features(self._fitted.schema, encoding)
        features = expand_features(encoding, encoding.encode_rows(self._read_columns(X)), feature_order)
        return pd.DataFrame(features, _get_row_index(X), names)

    def encode(self, X: TableLike) -> pd.DataFrame:
        """Encode rows as the standardized inputs of the prototype.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.

        Returns
        -------
        DataFrame
            On the index of `X`, one column for each ``input`` of `prototype`: numeric inputs, missing-value indicators
            and levels.
        """
        inputs = self._collective.inputs
        values = inputs.standardize_columns(self._fitted.predictor.encoding, self._read_columns(X))
        return pd.DataFrame(values, _get_row_index(X), list(inputs.labels))

    def _get_output_classes(self) -> tuple[Hashable, ...] | None:
        """Return the classes if the outputs are their logits. Of two classes, the positive one is last."""
        target = self._fitted.target
        if not set(target.index_names) <= set(target.labels):
            return None
        classes = target.classes.tolist()
        if len(target.index_names) == 1 and target.positive == 0:
            classes.reverse()
        return tuple(classes)

    def _get_layers(self, step: int | None) -> tuple[NDArray, ...]:
        """Return all members' layers. The final ones are available with ``interpret=False`` too."""
        if step is None:
            return self._fitted.predictor.layers
        layers, _ = self._get_layers_and_slopes(step)
        return layers

    def _get_layers_and_slopes(self, step: int | None) -> tuple[tuple[NDArray, ...], NDArray]:
        """Return all members' layers and mean slopes, at a recorded step or in their final state."""
        collective = self._collective
        if step is None:
            return self._fitted.predictor.layers, collective.slopes
        snapshots = collective.snapshots
        if snapshots is None:
            raise InputError(
                'potentiality="auto" keeps no weights of earlier steps. Fit with a rule, or with potentiality=None.'
            )
        if len(snapshots.steps) < len(collective.history):
            self._require_saved_step(step)
        entries = snapshots.find_entries(step)
        return tuple(layer[entries] for layer in snapshots.layers), snapshots.slopes[entries]

    def _require_saved_step(self, step: int) -> None:
        """Raise `InputError` if `step` was recorded, but the model file omitted its weights."""
        saved_steps = self._collective.weight_steps.tolist()
        if step not in saved_steps and step in self._collective.history["step"].tolist():
            raise InputError(
                f"The model file has no weights for step {step}. It has those of the steps {saved_steps}. "
                "To keep every step, store the fitted model with pickle or joblib."
            )


def _get_row_index(X: TableLike) -> pd.Index | None:
    """Return the index of a pandas frame. Other tables have none."""
    return X.index if isinstance(X, pd.DataFrame) else None
