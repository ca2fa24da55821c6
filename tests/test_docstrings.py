"""The docstrings' examples run, and every public callable documents its parameters and its result."""

import doctest
import inspect
import pydoc
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

import potentia
from potentia.estimators.analysis import Analysis
from potentia.estimators.validation import Validation

PACKAGE_DIRECTORY = Path(potentia.__file__).parent
OPTIONAL_LIBRARIES = ("onnx", "onnxruntime", "polars", "torch")


def list_doctest_modules():
    module_names = []
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")):
        if ">>> " in path.read_text(encoding="utf-8"):
            parts = path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts
            module_names.append(".".join(parts).removesuffix(".__init__"))
    return module_names


def is_defined_in_potentia(value):
    return getattr(value, "__module__", "").startswith("potentia")


def iter_class_members(name, cls):
    """Yield the public methods and properties of `cls`, except those that it inherits from another library."""
    for member_name, member in inspect.getmembers(cls):
        function = member.fget if isinstance(member, property) else member
        if not member_name.startswith("_") and inspect.isroutine(function) and is_defined_in_potentia(function):
            yield f"{name}.{member_name}", member


def iter_public_objects(name, value):
    """Yield the qualified name and the value of each public class, function and property under `value`."""
    if inspect.ismodule(value):
        member_names = getattr(value, "__all__", None)
        if member_names is None:
            members = vars(value).items()
            member_names = [key for key, member in members if getattr(member, "__module__", "") == value.__name__]
        for member_name in member_names:
            if not member_name.startswith("_"):
                yield from iter_public_objects(f"{name}.{member_name}", getattr(value, member_name))
    elif inspect.isclass(value):
        yield name, value
        yield from iter_class_members(name, value)
    elif callable(value):
        yield name, value


def collect_public_objects():
    roots = {"potentia": potentia, "potentia.studies": import_module("potentia.studies")}
    roots |= {"Analysis": Analysis, "Validation": Validation}  # Public methods return them.
    if find_spec("torch"):
        roots["potentia.torch"] = import_module("potentia.torch")
    return {name: value for root_name, root in roots.items() for name, value in iter_public_objects(root_name, root)}


def parse_sections(docstring):
    """Return the text of each numpydoc section, by its title."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def parse_parameter_names(section):
    """Return the names in the section's unindented lines, such as `X, y : array-like`."""
    headers = [line.split(":")[0] for line in section.splitlines() if line and not line.startswith(" ")]
    return {name.strip(" *") for header in headers for name in header.split(",")}


def is_exception_class(value):
    return inspect.isclass(value) and issubclass(value, Exception)


PUBLIC_OBJECTS = collect_public_objects()
CALLABLE_NAMES = [name for name, value in PUBLIC_OBJECTS.items() if callable(value) and not is_exception_class(value)]


@pytest.mark.parametrize("module_name", list_doctest_modules())
def test_docstring_examples_pass(module_name, tmp_path, monkeypatch):
    if module_name.startswith("potentia.torch"):
        pytest.importorskip("torch")
    tests = doctest.DocTestFinder().find(import_module(module_name))
    source = "".join(example.source for test in tests for example in test.examples)
    assert source
    for library in OPTIONAL_LIBRARIES:
        if re.search(rf"(import|from) {library}\b", source):
            pytest.importorskip(library)

    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    runner = doctest.DocTestRunner(verbose=False)
    for test in tests:
        runner.run(test)
    plt.close("all")
    assert runner.failures == 0


def test_public_objects_include_inherited_methods_and_lazy_exports():
    expected = {"potentia.PotentialitySurvival.effects", "potentia.plot.hinton", "potentia.load", "Analysis.effect"}
    assert expected <= PUBLIC_OBJECTS.keys()


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_public_object_has_docstring_that_help_renders(name):
    value = PUBLIC_OBJECTS[name]
    assert inspect.getdoc(value)
    assert pydoc.render_doc(value)


@pytest.mark.parametrize("name", CALLABLE_NAMES)
def test_public_callable_documents_parameters_and_result(name):
    value = PUBLIC_OBJECTS[name]
    signature = inspect.signature(value)
    sections = parse_sections(inspect.getdoc(value) or "")

    parameter_names = signature.parameters.keys() - {"self"}
    documented_names = parse_parameter_names(sections.get("Parameters", ""))
    if inspect.isclass(value) and not documented_names:
        # A dataclass that a function returns documents its fields as attributes.
        assert parameter_names <= parse_parameter_names(sections.get("Attributes", ""))
    else:
        assert documented_names == parameter_names
    if not inspect.isclass(value) and signature.return_annotation is not None:
        assert sections.keys() & {"Returns", "Yields"}
