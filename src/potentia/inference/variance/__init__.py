"""From influence functions to covariances, intervals and tests."""
