"""Column types and row counts of a table with a `frequency` column."""

import numpy as np
import pandas as pd
import pytest

from potentia import PotentialityClassifier
from potentia.data.sample import prepare_sample

X = pd.DataFrame({"ward": list("aabbccdccc"), "dose": [np.nan, 2, 3, 4, 1, 2, 3, 1, 1, 4]})
Y = [0, 1] * 5
FREQUENCIES = [300, 200, 1, 2, 90, 40, 700, 9, 9, 9]


@pytest.mark.parametrize("key", [range(1, 11), list("qrstuvwxyz")])
def test_identifier_is_detected_although_split_blocks_repeat_its_rows(key):
    sample = prepare_sample(X.assign(rownames=key), Y, classify=True, frequency=FREQUENCIES)
    assert len(sample.y) > len(X)
    assert sample.schema.columns[-1].kind == "identifier"


@pytest.mark.parametrize("groups", [None, range(10)])
def test_level_pooling_and_reference_use_observation_counts(groups):
    ward = prepare_sample(X, Y, classify=True, frequency=FREQUENCIES, groups=groups).schema.columns[0]
    assert ward.levels == ("a", "c", "d", "(other)")
    assert ward.levels[ward.reference] == "d"


@pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")
def test_reported_row_counts_refer_to_source_rows():
    model = PotentialityClassifier(interpret=False, max_iter=1, random_state=0).fit(X, Y, frequency=FREQUENCIES)
    assert model.fitted_.run.rows == 10
    assert model.fitted_.run.observations == sum(FREQUENCIES)
    assert model.columns().loc["dose", "missing"] == 1
