"""Each input as a few regression terms."""
