"""The HTML reports and the notebook display."""
