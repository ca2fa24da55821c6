"""Sentences that describe results, and the plain-text summaries built from them."""
