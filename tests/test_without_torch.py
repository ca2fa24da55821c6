import sys
from importlib import import_module

import pytest


def test_import_without_torch_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "potentia.torch", raising=False)
    with pytest.raises(ModuleNotFoundError, match=r"requires PyTorch.*potentia\[torch\]"):
        import_module("potentia.torch")
