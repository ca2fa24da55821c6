"""Run the demo, the tests or the linters on any system, with Python 3.14 or later and nothing else.

    python tasks.py demo   fit the example table and write its report
    python tasks.py test   run the tests; further arguments go to pytest
    python tasks.py lint   run ruff and mypy

Each command first installs what it needs into .venv.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV_DIRECTORY = ROOT / ".venv"
MIN_PYTHON_VERSION = (3, 14)
FIT_EXAMPLE_ARGUMENTS = ("-m", "potentia", "fit", "examples/contraception.csv", "--target", "uses_contraception")


def run_command(*command, **options):
    """Run a command in the project's root, and exit with its status if it fails."""
    status = subprocess.call([str(part) for part in command], cwd=ROOT, **options)
    if status:
        sys.exit(status)


def ensure_venv():
    """Return the interpreter of .venv. An environment of another Python version is replaced."""
    python = VENV_DIRECTORY / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    config_path = VENV_DIRECTORY / "pyvenv.cfg"
    version = f" = {sys.version_info.major}.{sys.version_info.minor}"
    if not (python.exists() and version in config_path.read_text(encoding="utf-8")):
        run_command(sys.executable, "-m", "venv", "--clear", VENV_DIRECTORY)
    return python


def install_project(extra=""):
    """Install potentia with `extra` into .venv, unless pyproject.toml is unchanged. Return the interpreter."""
    python = ensure_venv()
    stamp_path = VENV_DIRECTORY / f"has-{extra or 'potentia'}"
    declaration = (ROOT / "pyproject.toml").read_bytes()
    if stamp_path.exists() and stamp_path.read_bytes() == declaration:
        return python
    print(f"Installing into {VENV_DIRECTORY}", file=sys.stderr)
    requirement = f".[{extra}]" if extra else "."
    run_command(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", requirement)
    stamp_path.write_bytes(declaration)
    return python


def run_demo(*arguments):
    run_command(install_project(), *FIT_EXAMPLE_ARGUMENTS, *arguments)


def run_tests(*arguments):
    python = install_project("test")
    # The fit compiles the kernels once, so that the two workers find them in the cache.
    run_command(python, *FIT_EXAMPLE_ARGUMENTS, "--out", "build/example", stdout=subprocess.DEVNULL)
    run_command(python, "-m", "pytest", "--numprocesses", "2", "--dist", "loadfile", *arguments)


def run_linters():
    python = install_project("dev")
    run_command(python, "-m", "ruff", "check", ".")
    run_command(python, "-m", "ruff", "format", "--check", ".")
    run_command(python, "-m", "mypy")


def main(name="", *arguments):
    tasks = {"demo": run_demo, "test": run_tests, "lint": run_linters}
    if sys.version_info < MIN_PYTHON_VERSION:
        sys.exit("potentia needs Python 3.14 or later. Run, for example: python3.14 tasks.py demo")
    if name not in tasks or (name == "lint" and arguments):
        sys.exit(__doc__)
    try:
        tasks[name](*arguments)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main(*sys.argv[1:])
