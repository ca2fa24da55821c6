"""The options and help of each command.

A command imports its implementation (`cli/run_*.py`) only when it runs, so that `--help` does not load pandas.
"""
