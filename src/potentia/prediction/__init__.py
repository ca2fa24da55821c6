"""A trained ensemble as plain arrays: the encoding of its inputs, and its predictions."""
