"""Diagnostics about a table or a fit: their records, their messages, and the phrases that errors share."""
