"""The model file: data only, versioned, and checked on load. docs/model-file.md describes the format."""

from potentia.storage.model_file import read_fitted_state, read_model, write_model

__all__ = ["read_fitted_state", "read_model", "write_model"]
