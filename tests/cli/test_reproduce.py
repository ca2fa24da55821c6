from pathlib import Path

import pytest

from potentia.cli import run_reproduce


@pytest.fixture
def plans(monkeypatch):
    """Record the plans that the command passes to a mock of `run_study`, which is slow and has its own tests."""
    recorded_plans = []

    def run_study(plan):
        recorded_plans.append(plan)
        return "summary", {"report.html": lambda path: path.write_text("page")}

    monkeypatch.setattr(run_reproduce, "run_study", run_study)
    return recorded_plans


def test_reproduce_defaults_to_the_standin_and_a_new_directory(run_cli, plans):
    assert run_cli("reproduce", "joint").stdout == "summary\n"
    (plan,) = plans
    assert (plan.name, plan.max_iter, plan.n_jobs, plan.rule_options) == ("joint", 300, -1, {})
    assert plan.data.synthetic
    assert [split.seed for split in plan.data.splits] == list(range(20))
    assert Path("potentia-joint/report.html").read_text() == "page"


def test_reproduce_passes_seeds_and_max_iter(run_cli, plans):
    run_cli("reproduce", "neutralized", "--seed", "2", "--seeds", "3", "--max-iter", "50")
    assert [split.seed for split in plans[0].data.splits] == [6, 7, 8]
    assert plans[0].max_iter == 50


def test_reproduce_drops_rows_without_a_target(run_cli, plans, survey):
    survey.assign(voted=survey["voted"].mask(survey.index < 4)).to_csv("missing.csv", index=False)
    result = run_cli("reproduce", "neutralized", "--table", "missing.csv", "--target", "voted", "--drop", "income")
    split = plans[0].data.splits[0]
    assert split.X.columns.tolist() == ["age", "region"]
    assert len(split.y) + len(split.y_test) == 296
    assert plans[0].data.event.startswith("voted = ")
    assert "4 rows with no 'voted' left out" in result.stderr


def test_reproduce_accepts_only_the_options_of_the_studys_rule(run_cli, plans):
    run_cli("reproduce", "neutralized", "--gamma-diachronic", "0.3", "--cycles", "3")
    assert plans[0].rule_options == {"gamma_diachronic": 0.3, "cycles": 3}
    assert "--r-max belongs to the study joint" in run_cli("reproduce", "neutralized", "--r-max", "2").get_error()


@pytest.mark.parametrize("arguments", ["--table survey.csv", "--target voted"])
def test_reproduce_requires_table_and_target_together(run_cli, arguments):
    assert "--table and --target" in run_cli("reproduce", "joint", *arguments.split()).get_error()
