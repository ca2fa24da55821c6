"""Runs the installed `potentia` command in a subprocess."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

PROJECT_ROOT = Path(__file__).parents[1]
EXECUTABLE = shutil.which("potentia", path=sysconfig.get_path("scripts"))
EXAMPLE_TABLE = PROJECT_ROOT / "examples" / "contraception.csv"
EXAMPLE_TARGET = "uses_contraception"
FIT_EXAMPLE_ARGUMENTS = ("fit", EXAMPLE_TABLE, "--target", EXAMPLE_TARGET)
# Not a measure of speed: it only keeps a hang from blocking the test run.
TIMEOUT_SECONDS = 300
CAPTURE_OPTIONS = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}


def run_installed_command(*arguments, environment=None, **options):
    """Return the completed process. `environment` adds variables, and `options` go to `subprocess.run`."""
    environment = os.environ | {"PYTHONUNBUFFERED": ""} | (environment or {})
    options = CAPTURE_OPTIONS | options
    return subprocess.run([EXECUTABLE, *arguments], env=environment, timeout=TIMEOUT_SECONDS, **options)
