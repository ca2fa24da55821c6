import io
import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from potentia import PotentialityClassifier
from potentia.cli.app import app
from potentia.estimators.base import Estimator


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    def parse_json(self):
        assert self.exit_code == 0, self.stderr
        return json.loads(self.stdout)

    def parse_csv(self, **options):
        assert self.exit_code == 0, self.stderr
        return pd.read_csv(io.StringIO(self.stdout), **options)

    def get_error(self):
        """Return the message for invalid input, and assert that the command printed nothing else."""
        assert (self.exit_code, self.stdout) == (2, ""), self.stderr
        [line] = self.stderr.splitlines()
        assert line.startswith("Error: ")
        return line

    def get_warnings(self):
        return [line for line in self.stderr.splitlines() if line.startswith("Warning: ")]


@pytest.fixture(scope="session")
def survey():
    """The probability of voting rises with age and in the north. Income is a null input."""
    rng = np.random.default_rng(0)
    row_count = 300
    age = rng.integers(18, 80, row_count)
    region = rng.choice(["east", "north", "west"], row_count, p=[0.5, 0.3, 0.2])
    voted = (age - 50) / 10 + 2 * (region == "north") + rng.logistic(size=row_count) > 0
    income = rng.normal(30, 5, row_count).round(2)
    return pd.DataFrame({"age": age, "region": region, "income": income, "voted": np.where(voted, "yes", "no")})


@pytest.fixture(scope="session")
def model_path(survey, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.npz"
    PotentialityClassifier(random_state=0).fit(survey.drop(columns="voted"), survey["voted"]).save(path)
    return path


@pytest.fixture
def run_cli(survey, tmp_path, monkeypatch, capsys):
    """Run the command in this process, in a working directory that contains survey.csv."""
    monkeypatch.chdir(tmp_path)
    survey.to_csv("survey.csv", index=False)

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            app([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return CommandResult(exit_info.value.code, captured.out, captured.err)

    return run_command


@pytest.fixture
def run_fit(run_cli, monkeypatch):
    """Run a short `fit` on survey.csv, which `table` overwrites. The slow report is mocked."""
    monkeypatch.setattr(Estimator, "report", lambda _, path, steps: path.write_text("report"))

    def run_command(*arguments, table=None, target="voted"):
        if table is not None:
            table.to_csv("survey.csv", index=False)
        return run_cli("fit", "survey.csv", "--target", target, "--jobs", 1, "--max-iter", 10, *arguments)

    return run_command
