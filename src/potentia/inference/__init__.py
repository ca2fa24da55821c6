"""Effects, tests and intervals. docs/inference.md has the equations, and docs/architecture.md the order of the steps.

Arrays have the rows on their last axis. Only a family's raw predictions have shape (n_rows, n_outputs).
"""
