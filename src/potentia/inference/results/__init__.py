"""From the estimates to the stored tables: patterns, multiple testing and diagnostics."""
