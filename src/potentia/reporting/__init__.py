"""Rendering of results as text, tables, figures and HTML pages.

`views` and `focus_view` define the plain data that the estimators pass in. From a view alone, `tables` builds the
effects table and its file formats, `text` the sentences and summaries, `plots` the figures, and `html` the pages.
"""
