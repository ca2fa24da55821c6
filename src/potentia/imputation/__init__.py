"""Multiple imputation of missing inputs by chained equations, for the inference. Predictions never use it."""

from potentia.imputation.chain import iter_imputations, list_imputed_columns
from potentia.imputation.mechanism import list_outcome_dependent_columns
from potentia.imputation.rows import split_incomplete_rows

__all__ = ["iter_imputations", "list_imputed_columns", "list_outcome_dependent_columns", "split_incomplete_rows"]
