"""Normalization of text labels: which spellings are equivalent, and which mean a missing value."""

import re
import unicodedata

import numpy as np

from potentia.data.column_data import ColumnData
from potentia.data.numbers import parse_number

#: What programs write for a missing value. "None" is excluded, because it is a valid answer.
MISSING_TOKENS = frozenset(["", *r". NA N/A n/a N/a n.a. N.A. #N/A #NULL! <NA> NaN nan NaT NULL null \N".split()])  # noqa: SIM905
DIGIT_BY_BOOLEAN_TEXT = {"false": "0", "true": "1"}

# In a column of numbers or dates, and only there, these are missing values however frequent they are.
_NON_RESPONSE_TOKENS = frozenset(token.casefold() for token in MISSING_TOKENS) | {
    *("?", "-", "--", "–", "—", "..", ":", "#div/0!", "#value!", "#ref!", "#num!"),
    *("missing", "unknown", "refused", "refusal", "no answer", "not applicable"),
    *("don't know", "don’t know", "do not know", "prefer not to answer", "prefer not to say"),
}
# Case distinguishes units (mW, MW), generated identifiers (7aB, 7Ab) and genotypes (AA, Aa, aa).
_CASE_SENSITIVE_LABEL = re.compile(r"\b[a-z][A-Z][A-Za-z]?\b|^(?=\w*\d)\w*[a-z]\d*[A-Z]\w*$|^(?i:([a-z])\1)+$")
_INTEGER_WITH_ZERO_FRACTION = re.compile(r"(-?[0-9]+)[.,]0+")
_DIGIT_RUN = re.compile(r"([0-9]{1,18})")


def clean_text(text: str) -> str:
    """Return `text` in Unicode NFC, with plain spaces and without surrounding whitespace."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip().strip("\u200b\ufeff")
    return text.strip()


def clean_labels(data: ColumnData) -> ColumnData:
    """Apply `clean_text` to each label, and mark blank labels as missing."""
    # Searching one joined string is many times faster than a call per label.
    joined = "|".join(("", *data.labels, ""))
    if joined.isascii() and joined.isprintable() and not any(pattern in joined for pattern in ("||", "| ", " |")):
        return data
    return data.relabel([clean_text(label) or None for label in data.labels])


def fold_case(label: str) -> str:
    """Return one key for Yes, yes and YES. Inputs, targets and new rows all use this rule."""
    label = " ".join(label.split())
    if _CASE_SENSITIVE_LABEL.search(label[:100]):
        return label
    return label.casefold()


def normalize_label(label: str) -> str:
    """Return one key for the ways in which programs write the same level, such as 1, 1.0 and True."""
    key = fold_case(clean_text(label))
    if match := _INTEGER_WITH_ZERO_FRACTION.fullmatch(key):
        return match[1]
    return DIGIT_BY_BOOLEAN_TEXT.get(key, key)


def merge_spellings(data: ColumnData) -> tuple[ColumnData, int]:
    """Return the column with each label in its most frequent spelling, and the number of changed cells."""
    labels = data.labels
    # Most columns have no two labels that could match, which is faster to check than `fold_case`.
    if len({" ".join(label.casefold().split()) for label in labels}) == len(labels):
        return data, 0
    counts = data.count_labels()
    keys = [fold_case(label) for label in labels]
    spelling_by_key: dict[str, str] = {}
    for index in sorted(range(len(labels)), key=lambda index: (-counts[index], labels[index])):
        spelling_by_key.setdefault(keys[index], labels[index])
    spellings: list[str | None] = [spelling_by_key[key] for key in keys]
    is_changed = [spelling != label for spelling, label in zip(spellings, labels, strict=True)]
    return data.relabel(spellings), int(counts[is_changed].sum())


def get_sort_key(label: str) -> tuple[float, list[str | int], str]:
    """Return a natural sort key: numbers come first, by value, and "group 2" precedes "group 10"."""
    number = parse_number(label, ".")
    if np.isnan(number):
        number = np.inf
    # The split puts the runs of digits at the odd indices.
    parts = [int(part) if index % 2 else part for index, part in enumerate(_DIGIT_RUN.split(label.casefold()))]
    return number, parts, label


def is_non_response(text: str) -> bool:
    """Return whether `text` is a missing token or a common term for no answer, such as "refused"."""
    return text.casefold() in _NON_RESPONSE_TOKENS
