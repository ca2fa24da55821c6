"""Imports between the top-level packages run one way, those inside functions included."""

import ast
from pathlib import Path

import potentia

ROOT = Path(potentia.__file__).parent
# A package may import only from the layers below its own.
LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
    {"studies"},
    {"export", "plot"},
    {"papers"},
    {"estimators"},
    {"reporting", "storage"},
    {"fitted"},
    {"deployment"},
    {"inference", "collective"},
    {"training", "imputation"},
    {"prediction", "io", "torch"},
    {"data", "engine", "networks"},
    {"diagnostics", "families", "measures"},
    {"limits", "arrays", "parallel"},
    {"errors"},
]
LAYER_INDEX = {package: index for index, layer in enumerate(LAYERS) for package in layer}


def iter_imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        assert not getattr(node, "level", 0), f"{path} has a relative import"
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            distribution, package, *_ = f"{prefix}{alias.name}.__init__".split(".")
            if distribution == "potentia" and package != "__version__":
                yield package


def test_packages_import_only_from_lower_layers():
    package_by_path = {path: path.relative_to(ROOT).with_suffix("").parts[0] for path in ROOT.rglob("*.py")}
    assert set(package_by_path.values()) == set(LAYER_INDEX)
    edges = set()
    for path, importer in package_by_path.items():
        edges |= {(importer, imported) for imported in iter_imported_packages(path) if imported != importer}
    assert ("estimators", "reporting") in edges
    violations = [edge for edge in sorted(edges) if LAYER_INDEX.get(edge[1], -1) <= LAYER_INDEX[edge[0]]]
    assert violations == []
