"""Formatted tables of estimates, and the writers for CSV, Markdown, LaTeX and Word."""
