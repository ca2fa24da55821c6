"""A built wheel, installed outside the checkout, where nothing has been compiled yet.

The whole engine is compiled three times here: twice concurrently, and once without a writable cache directory.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from installed import CAPTURE_OPTIONS, FIT_EXAMPLE_ARGUMENTS, PROJECT_ROOT, TIMEOUT_SECONDS

CACHE_VARIABLES = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR")


@pytest.fixture(scope="module")
def installed_wheel(tmp_path_factory):
    """The directory of the installed wheel. Tests that write to it use the copy `site_directory`."""
    directory = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory], cwd=PROJECT_ROOT, check=True
    )
    options = ["--quiet", "--no-deps", "--no-index", "--no-compile", "--target", directory / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, *directory.glob("*.whl")], check=True)
    return directory / "site"


@pytest.fixture
def site_directory(installed_wheel, tmp_path):
    return shutil.copytree(installed_wheel, tmp_path / "site")


def start_python(site_directory, *arguments, **variables):
    """Start Python with the installed copy first on its path. `variables` extend the environment."""
    environment = {name: value for name, value in os.environ.items() if name not in CACHE_VARIABLES}
    environment |= {"PYTHONPATH": str(site_directory), **variables}
    return subprocess.Popen([sys.executable, *arguments], cwd=site_directory.parent, env=environment, **CAPTURE_OPTIONS)


def wait_for_output(process):
    """Return the standard output and standard error of `process`, which must succeed."""
    stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 0, stderr
    return stdout, stderr


def test_wheel_contains_every_package_file(installed_wheel):
    def list_files(root):
        return {path.relative_to(root) for path in root.rglob("*.*") if "__pycache__" not in path.parts}

    assert Path("py.typed") in list_files(installed_wheel / "potentia")
    assert list_files(installed_wheel / "potentia") == list_files(PROJECT_ROOT / "src" / "potentia")


def test_concurrent_processes_compile_and_later_process_uses_cache(site_directory):
    command = ("-m", "potentia", *FIT_EXAMPLE_ARGUMENTS, "--jobs", "1")
    processes = [start_python(site_directory, *command), start_python(site_directory, *command)]
    outputs = [wait_for_output(process) for process in processes]
    cached_stdout, cached_stderr = wait_for_output(start_python(site_directory, *command))
    assert "Compiling" not in cached_stderr
    for stdout, stderr in outputs:
        assert "Compiling" in stderr
        assert stdout == cached_stdout
    assert len(list(site_directory.parent.glob("potentia-contraception*/report.html"))) == 3


@pytest.mark.skipif(os.name != "posix", reason="Needs a home directory that cannot be created.")
def test_read_only_installation_runs_without_home_directory(site_directory):
    # Root ignores permissions, so a file named __pycache__ is what prevents creating that directory.
    for package in site_directory.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    initial_paths = set(site_directory.rglob("*"))
    stdout, stderr = wait_for_output(
        start_python(site_directory, "-m", "potentia", *FIT_EXAMPLE_ARGUMENTS, "--jobs", "1", HOME=os.devnull)
    )
    assert "1,473" in stdout and "Compiling" in stderr
    assert (site_directory.parent / "potentia-contraception" / "report.html").exists()
    assert set(site_directory.rglob("*")) == initial_paths


def test_kernel_cache_is_invalidated_when_callee_changes(site_directory):
    """Numba's cache checks only the caller's file. A small kernel replaces the engine's, to save compilation time."""
    engine_directory = site_directory / "potentia" / "engine"
    (engine_directory / "caller.py").write_text(
        "from potentia.engine.callee import get_value\n"
        "from potentia.engine.compiling import kernel\n"
        "@kernel\n"
        "def call_callee(): return get_value()\n"
    )

    def run_with_callee(value):
        (engine_directory / "callee.py").write_text(
            f"from potentia.engine.compiling import routine\n@routine\ndef get_value(): return {value}\n"
        )
        script = (
            "from potentia.engine.caller import call_callee; print(call_callee(), len(call_callee.stats.cache_hits))"
        )
        stdout, _ = wait_for_output(start_python(site_directory, "-c", script))
        return stdout.split()

    # Each result is the returned value and the number of cache hits.
    assert run_with_callee(1) == ["1", "0"]
    assert run_with_callee(1) == ["1", "1"]
    assert run_with_callee(22) == ["22", "0"]
