"""`analyze` accepts only the follow-up that the survival model was fitted on."""

import numpy as np
import pandas as pd
import pytest

from potentia import InputError, PotentialitySurvival


def test_analyze_rejects_other_entry_times_and_other_competing_events():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"dose": generator.normal(size=100)})
    entry = generator.uniform(0, 1, 100)
    y = pd.DataFrame({"time": entry + generator.exponential(size=100), "status": np.arange(100) % 3})
    model = PotentialitySurvival(positive=1, n_estimators=5, max_iter=1, interpret=False, random_state=0)
    model.fit(X, y, entry=entry).analyze(X, y, entry=entry)

    recoded_y = y.assign(status=2 - y["status"])  # Censoring and the competing event are swapped.
    for other_y, other_entry in [(y, None), (y, entry / 2), (recoded_y, entry)]:
        with pytest.raises(InputError, match="not the rows that the model was fitted on"):
            model.analyze(X, other_y, entry=other_entry)
