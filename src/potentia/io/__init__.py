"""Readers from table files to pandas frames, and atomic writing of output files."""
