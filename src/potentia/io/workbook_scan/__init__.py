"""Scan a sheet for the properties that python-calamine does not report, in one pass that stores no cell grid.

calamine allocates the whole rectangle that a sheet's values span, and aborts the process if that fails. It also
returns a formula that was never calculated as an empty cell or as 0.
"""
