"""Restore an estimator from a model file."""

from os import PathLike

from potentia import storage
from potentia.errors import InputError
from potentia.estimators.classifier import PotentialityClassifier
from potentia.estimators.regressor import PotentialityRegressor
from potentia.estimators.survival import PotentialitySurvival
from potentia.families import Family

type AnyEstimator = PotentialityClassifier | PotentialityRegressor | PotentialitySurvival


def load(path: str | PathLike[str]) -> AnyEstimator:
    """Read a model that `save` wrote, with this release or an earlier one.

    The file holds only data, which is validated. Loading it runs none of its content as code.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    PotentialityClassifier, PotentialityRegressor or PotentialitySurvival
        The fitted estimator.

    Raises
    ------
    InputError
        If the file is not a potentia model, is damaged, or has a newer format than this release reads.

    Examples
    --------
    >>> import numpy as np
    >>> import potentia
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> model = potentia.PotentialityRegressor(random_state=0).fit(X, np.sin(X).sum(axis=1))
    >>> model.save("model.npz")
    >>> np.array_equal(potentia.load("model.npz").predict(X), model.predict(X))
    True
    """
    parameters, fitted = storage.read_model(path)
    model = _create_estimator(fitted.target.family)
    # A parameter that the file lacks keeps its default, unless that would misstate the fit.
    parameters.setdefault("missing", fitted.run.missing)
    unknown_names = parameters.keys() - model.get_params(deep=False).keys()
    if unknown_names:
        raise InputError(
            f"{path} is damaged: its parameters include {sorted(unknown_names)}, which {type(model).__name__} lacks."
        )
    for name, value in parameters.items():
        setattr(model, name, value)
    model.fitted_ = fitted
    return model


def _create_estimator(family: Family) -> AnyEstimator:
    if family.has_classes:
        return PotentialityClassifier()
    if family.is_censored:
        return PotentialitySurvival()
    return PotentialityRegressor()
