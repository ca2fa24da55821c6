"""Matplotlib figures. Each `plot_` function draws on the Axes `ax`, or on a new one if it is None, and returns it."""
