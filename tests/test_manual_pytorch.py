"""Runs the code in docs/pytorch.md."""

import re
from pathlib import Path

import matplotlib
import pytest

PAGE = Path(__file__).parents[1] / "docs" / "pytorch.md"
*TORCH_BLOCKS, JAX_BLOCK = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)


def test_pytorch_example_trains_a_simpler_network_and_draws_the_prototypes(tmp_path, monkeypatch, capsys):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    namespace = {}
    exec("\n".join(TORCH_BLOCKS), namespace)
    output = capsys.readouterr().out
    accuracies = [float(value) for value in re.findall(r"accuracy ([\d.]+)", output)]
    plain_potentiality, potentiality = map(float, re.findall(r", potentiality ([\d.]+)", output))
    assert min(accuracies) > 0.9
    assert potentiality < 0.7 * plain_potentiality
    assert namespace["steps"].index.tolist() == [1, 2, 3, 4, 5]
    assert [path.name for path in tmp_path.iterdir()] == ["prototypes.png"]


def test_jax_example_runs(capsys):
    pytest.importorskip("jax")
    exec(JAX_BLOCK, {})
    assert "[(64, 32), (32, 10)]" in capsys.readouterr().out
