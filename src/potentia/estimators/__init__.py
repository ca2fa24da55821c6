"""The estimators, which follow scikit-learn's conventions."""

from potentia.estimators.classifier import PotentialityClassifier
from potentia.estimators.loading import load
from potentia.estimators.regressor import PotentialityRegressor
from potentia.estimators.survival import PotentialitySurvival

__all__ = ["PotentialityClassifier", "PotentialityRegressor", "PotentialitySurvival", "load"]
