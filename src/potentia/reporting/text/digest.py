"""The content that the text summary, the notebook display and the HTML report share."""

from dataclasses import dataclass

from potentia.reporting import terminology
from potentia.reporting.tables.effect_table import EffectTable, build_effect_tables, get_effects
from potentia.reporting.text import scores, statements
from potentia.reporting.text.statements import Statement
from potentia.reporting.views import FindingsView

_MIN_ROWS_PER_TABLE = 6


@dataclass(frozen=True)
class Digest:
    subject: str
    task: str
    constraints: str
    significant_inputs: str
    statements: tuple[Statement, ...]
    causality_caveat: str
    skill: str
    show_skill_first: bool  # A worse score on the temporal holdout is stated before the findings.
    score_tables: tuple[scores.ScoreTable, ...]
    effect_tables: tuple[EffectTable, ...]
    omitted_outcomes: tuple[str, ...]  # The classes that have no table in `effect_tables`.


def build_digest(view: FindingsView, max_rows: int, *, prefer_ratios: bool = False) -> Digest:
    """Return a digest whose effect tables have at most about `max_rows` rows in total.

    With `prefer_ratios`, the tables hold ratios if those are conventional for the family.
    """
    use_ratios = prefer_ratios and terminology.should_lead_with_ratios(view)
    scale = "link" if use_ratios else "response"
    all_outcomes = get_effects(view, scale)["outcome"].unique().tolist()
    outcomes = all_outcomes[: max_rows // _MIN_ROWS_PER_TABLE]
    effect_tables = build_effect_tables(view, scale, outcomes)
    is_holdout_worse = view.temporal_holdout is not None and view.temporal_holdout.is_worse
    return Digest(
        subject=terminology.get_subject_name(view),
        task=statements.describe_task(view),
        constraints=statements.describe_constraints(view),
        significant_inputs=statements.describe_significant_inputs(view),
        statements=statements.describe_leading_findings(view),
        causality_caveat="These are associations, adjusted for the other inputs. They do not show causes.",
        skill=scores.describe_skill(view),
        show_skill_first=is_holdout_worse,
        score_tables=scores.build_score_tables(view),
        effect_tables=tuple(table.truncate_rows(max_rows // len(outcomes)) for table in effect_tables),
        omitted_outcomes=tuple(all_outcomes[len(outcomes) :]),
    )
