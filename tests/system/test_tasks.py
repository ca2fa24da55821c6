"""The script behind the README's two commands. Its subprocess calls are recorded, and Windows is mocked."""

import runpy
import subprocess
import sys
from types import SimpleNamespace

import pytest
from installed import PROJECT_ROOT


@pytest.fixture(params=[("posix", "bin/python"), ("nt", "Scripts/python.exe")], ids=["posix", "windows"])
def project(request, tmp_path, monkeypatch):
    os_name, python_path = request.param
    (tmp_path / "tasks.py").write_bytes((PROJECT_ROOT / "tasks.py").read_bytes())
    (tmp_path / "pyproject.toml").write_text("first")
    main = runpy.run_path(tmp_path / "tasks.py")["main"]
    main.__globals__["os"] = SimpleNamespace(name=os_name)
    python = tmp_path / ".venv" / python_path
    commands = []

    def record_command(command, **_):
        if "venv" in command:
            python.parent.mkdir(parents=True, exist_ok=True)
            python.touch()
            (tmp_path / ".venv/pyvenv.cfg").write_text(f"version = {sys.version.split()[0]}\n")
        commands.append(command)
        return 3 if "pytest" in command else 0

    monkeypatch.setattr(subprocess, "call", record_command)
    return SimpleNamespace(main=main, commands=commands, python=python)


def test_demo_reinstalls_only_when_pyproject_changes(project, tmp_path):
    project.main("demo")
    project.main("demo")
    (tmp_path / "pyproject.toml").write_text("second")
    project.main("demo")
    assert [command[2] for command in project.commands] == ["venv", "pip", "potentia", "potentia", "pip", "potentia"]
    assert project.commands[-1][0] == str(project.python.resolve())


def test_demo_replaces_venv_of_another_python_version(project, tmp_path):
    project.main("demo")
    (tmp_path / ".venv/pyvenv.cfg").write_text("version = 3.11.7\n")
    project.commands.clear()
    project.main("demo")
    assert project.commands[0][2:4] == ["venv", "--clear"]


def test_test_task_forwards_arguments_and_exit_status(project):
    with pytest.raises(SystemExit, match="3"):
        project.main("test", "-x")
    assert project.commands[-1][-1] == "-x"
