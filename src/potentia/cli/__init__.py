"""The command line interface: it parses arguments, calls the library and prints the results."""

from potentia.cli.app import main

__all__ = ["main"]
