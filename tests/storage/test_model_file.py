"""Loading rejects missing, corrupt, oversized and unrelated files with an `InputError`."""

import io
import json
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest

from potentia import InputError, limits, load
from potentia.storage import archive


def read_members(path):
    with zipfile.ZipFile(path) as zip_file:
        return {name: zip_file.read(name) for name in zip_file.namelist()}


@pytest.fixture
def write_modified_model(model_path, tmp_path):
    """A function that writes a copy of the model_path model with some members replaced, and returns its path."""

    def write_archive(members, method=zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(tmp_path / "modified.npz", "w", method) as zip_file:
            for name, content in (read_members(model_path) | members).items():
                zip_file.writestr(name, content)
        return tmp_path / "modified.npz"

    return write_archive


def measure_rejection_memory(path, message):
    """Assert that loading `path` raises an error that matches `message`, and return the peak bytes allocated."""
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            load(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_load_accepts_repacked_file(write_modified_model):
    assert load(write_modified_model({})).classes_.tolist() == [False, True]


def test_load_names_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"no model file .*absent\.npz"):
        load(tmp_path / "absent.npz")


@pytest.mark.parametrize("fraction", [0, 0.001, 0.5, 0.999])
def test_load_rejects_truncated_file(model_path, tmp_path, fraction):
    content = model_path.read_bytes()
    (tmp_path / "cut.npz").write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(InputError, match="damaged or incomplete"):
        load(tmp_path / "cut.npz")


def test_load_detects_flipped_bit_in_weights(model_path, tmp_path):
    content = bytearray(model_path.read_bytes())
    content[content.index(b"float32.npy") + 2000] ^= 1
    (tmp_path / "flipped.npz").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "flipped.npz")


def test_load_rejects_unrelated_files(write_modified_model, tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({"a": 1}))
    np.savez(tmp_path / "arrays.npz", a=np.zeros(3))
    write_modified_model({"format.json": '{"format": "another program", "version": 1}'})
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="is not a potentia model"):
            load(path)


@pytest.mark.parametrize(("version", "message"), [(999, "newer format.*Upgrade"), (0, "not a potentia model")])
def test_load_checks_version_before_parsing_content(write_modified_model, version, message):
    header = json.dumps({"format": "potentia model", "version": version})
    with pytest.raises(InputError, match=message):
        load(write_modified_model({"format.json": header, "model.json": "in some other form"}))


def test_load_does_not_unpickle_array(write_modified_model, tmp_path):
    class WritesFileWhenUnpickled:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    stream = io.BytesIO()
    np.save(stream, np.array([WritesFileWhenUnpickled()]), allow_pickle=True)
    with pytest.raises(InputError, match="other than numbers"):
        load(write_modified_model({"float32.npy": stream.getvalue()}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("member", "size"), [("float32.npy", 40_000_000), ("model.json", 10_000_000)])
def test_load_rejects_oversized_file_before_decompressing(write_modified_model, monkeypatch, member, size):
    monkeypatch.setattr(limits, "MAX_MODEL_BYTES", 32_000_000)
    assert measure_rejection_memory(write_modified_model({member: bytes(size)}), "the limit is") < 1_000_000


def test_load_does_not_decompress_beyond_declared_size(write_modified_model):
    path = write_modified_model({"padding.npy": bytes(40_000_000)})
    path.write_bytes(path.read_bytes().replace((40_000_000).to_bytes(4, "little"), (100).to_bytes(4, "little")))
    assert measure_rejection_memory(path, "damaged") < 4_000_000


def test_load_does_not_allocate_declared_shape(model_path, write_modified_model):
    document = read_members(model_path)["model.json"].replace(b'"shape":[', b'"shape":[10000000,', 1)
    assert measure_rejection_memory(write_modified_model({"model.json": document}), "shape does not fit") < 4_000_000


def test_load_rejects_unbounded_compression_method(write_modified_model):
    with pytest.raises(InputError, match="unknown method"):
        load(write_modified_model({}, zipfile.ZIP_BZIP2))


def test_load_rejects_deeply_nested_json(write_modified_model):
    with pytest.raises(InputError, match="damaged"):
        load(write_modified_model({"model.json": "[" * 100_000}))


def test_save_rejects_oversized_model_without_writing(model_path, tmp_path, monkeypatch):
    model = load(model_path)
    monkeypatch.setattr(limits, "MAX_MODEL_BYTES", 1000)
    with pytest.raises(InputError, match="the limit is 1,000"):
        model.save(tmp_path / "model.npz")
    assert not any(tmp_path.iterdir())


def test_load_rejects_unknown_diagnostic_kind(model_path, write_modified_model):
    document = read_members(model_path)["model.json"]
    assert b'"kind":"missing_numbers"' in document
    document = document.replace(b'"kind":"missing_numbers"', b'"kind":"no_such_kind"')
    with pytest.raises(InputError, match=r"damaged.*notes\[0\]\.kind has the unknown value 'no_such_kind'"):
        load(write_modified_model({"model.json": document}))


# Each function receives the value at a path in the document, and returns an invalid replacement.
CORRUPTIONS = {
    "fitted/predictor/layers/0": lambda layer: layer[:, 1:],
    "fitted/predictor/layers/1": lambda layer: layer.astype(np.float64),
    "fitted/predictor/layers/-1": lambda layer: layer * np.nan,
    "fitted/predictor/activations/0": lambda _: "swish",
    "fitted/predictor/encoding/sources": lambda sources: sources + 100,
    "fitted/predictor/encoding/widths": lambda widths: widths + 1,
    "fitted/predictor/encoding/knots": lambda knots: knots + 1000,
    "fitted/schema/columns/1/levels": lambda levels: [*levels, "one more"],
    "fitted/target/family/name": lambda _: "gaussian",
    "fitted/predictor/family/name": lambda _: "unknown",
    "fitted/target/labels": lambda labels: labels[:1],
    "fitted/target/positive": lambda _: 2,
    "fitted/target/dtype": lambda _: "U100000000",
    "fitted/schema/columns/0/name": lambda _: "another name",
    "fitted/schema/columns/1/reference": lambda _: 99,
    "fitted/collective": lambda _: None,
    "fitted/findings/effect_table/columns": lambda columns: columns[1:],
    "fitted/importances": lambda importances: importances[1:],
    "fitted/run/rows": str,
    "parameters/potentiality": lambda _: {"rule": "os.system", "parameters": {}},
    "parameters": lambda parameters: parameters | {"predict": 1},
}


@pytest.mark.parametrize("key_path", CORRUPTIONS)
def test_load_rejects_inconsistent_parts(model_path, tmp_path, key_path):
    members = read_members(model_path)
    header = {"format.json": members.pop("format.json")}
    document = archive.unpack_document(members)
    node = document
    *parent_keys, last_key = (int(key) if key[-1].isdigit() else key for key in key_path.split("/"))
    for key in parent_keys:
        node = node[key]
    node[last_key] = CORRUPTIONS[key_path](node[last_key])
    archive.write_members(tmp_path / "edited.npz", header | archive.pack_document(document))
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "edited.npz")
