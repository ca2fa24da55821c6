"""The quantities that a fit estimates by default, one module each."""
