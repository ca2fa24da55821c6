"""The models that potentia is compared with. Each accepts a frame without preprocessing."""

from abc import ABC, abstractmethod

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


class BoostedTrees(ABC):
    """Gradient boosting with native categorical features, and early stopping on 15% of the rows."""

    def __init__(self, task, n_jobs=1, **parameters):
        self.is_regression = task == "regression"
        self.n_jobs = n_jobs
        self.parameters = parameters

    def fit(self, X, y):
        self.categories_ = {name: pd.Categorical(X[name]).categories for name in X.select_dtypes(exclude="number")}
        X_train, X_validation, y_train, y_validation = train_test_split(
            self._encode_categories(X), y, test_size=0.15, random_state=0
        )
        self.model_ = self._fit_booster(X_train, y_train, X_validation, y_validation)
        self.classes_ = None if self.is_regression else self.model_.classes_
        return self

    def predict(self, X):
        return self.model_.predict(self._encode_categories(X))

    def predict_proba(self, X):
        return self.model_.predict_proba(self._encode_categories(X))

    def _encode_categories(self, X):
        """Replace categories with codes from 1. Missing values and unknown categories become 0."""
        codes = {name: categories.get_indexer(X[name]) + 1 for name, categories in self.categories_.items()}
        return X.assign(**codes)

    @abstractmethod
    def _fit_booster(self, X, y, X_validation, y_validation):
        """Return the library's fitted estimator, stopped early on the validation rows."""


class CatBoost(BoostedTrees):
    def _fit_booster(self, X, y, X_validation, y_validation):
        import catboost

        estimator_class = catboost.CatBoostRegressor if self.is_regression else catboost.CatBoostClassifier
        model = estimator_class(thread_count=self.n_jobs, verbose=0, allow_writing_files=False, **self.parameters)
        eval_set = [(X_validation, y_validation)]
        return model.fit(X, y, cat_features=list(self.categories_), eval_set=eval_set, early_stopping_rounds=100)


class LightGBM(BoostedTrees):
    def _fit_booster(self, X, y, X_validation, y_validation):
        import lightgbm

        estimator_class = lightgbm.LGBMRegressor if self.is_regression else lightgbm.LGBMClassifier
        parameters = {"n_estimators": 2000, "learning_rate": 0.05, "importance_type": "gain"} | self.parameters
        model = estimator_class(n_jobs=self.n_jobs, verbose=-1, **parameters)
        callbacks = [lightgbm.early_stopping(30, verbose=False)]
        return model.fit(
            X,
            y,
            eval_X=X_validation,
            eval_y=y_validation,
            callbacks=callbacks,
            categorical_feature=list(self.categories_),
        )

    @property
    def feature_importances_(self):
        return self.model_.feature_importances_


def create_ebm(task):
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    estimator_class = ExplainableBoostingRegressor if task == "regression" else ExplainableBoostingClassifier
    return estimator_class(n_jobs=1, random_state=0)


def create_linear_model(task):
    """Return a ridge or logistic regression with a cross-validated penalty.

    Numeric inputs are imputed with the median, given a missing indicator and standardized. Others are one-hot encoded.
    """
    if task == "regression":
        model = RidgeCV(alphas=np.logspace(-3, 4, 15))
    else:
        model = LogisticRegressionCV(alphas=np.logspace(-2, 3, 6), cv=3, scoring="neg_log_loss", max_iter=300)
    imputer = SimpleImputer(strategy="median", add_indicator=True)
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    transformers = [
        ("numeric", make_pipeline(imputer, StandardScaler()), make_column_selector(dtype_include="number")),
        ("categorical", encoder, make_column_selector(dtype_exclude="number")),
    ]
    return make_pipeline(ColumnTransformer(transformers), model)


# Each factory takes the task and returns an unfitted model.
PEER_FACTORIES = {"catboost": CatBoost, "lightgbm": LightGBM, "ebm": create_ebm, "linear": create_linear_model}
PEER_TITLES = {"catboost": "CatBoost", "lightgbm": "LightGBM", "ebm": "EBM", "linear": "Linear"}
