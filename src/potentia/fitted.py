"""The result of a fit. It holds none of the training rows."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from potentia.collective.interpretation import CollectiveInterpretation
from potentia.data.display_labels import DisplayLabels
from potentia.data.structure import GroupOrigin, Structure
from potentia.deployment.state import DeploymentState
from potentia.diagnostics.records import Diagnostic
from potentia.inference.findings import Findings


@dataclass(frozen=True)
class Run:
    """Metadata of a fit: what a paper's methods section reports.

    Attributes
    ----------
    rows : int
        Number of training rows.
    observations : int
        Number of training rows, each counted with its frequency.
    events : int or None
        For a survival model, the number of observations with an event.
    groups : int or None
        Number of clusters, if the rows are clustered.
    grouped_by : {"groups", "duplicates", "identifier", "time"} or None
        Whether the clusters come from the `groups` argument, from rows with identical inputs, from a repeated
        identifier among the inputs, or from blocks of time in serially correlated rows.
    strata : int or None
        Number of strata, if the sample is stratified.
    weighted : bool
        Whether the observations differ in weight.
    fingerprint : str
        Hash of the training sample, or "" if it is unknown.
    seed : int
        The seed from which all random draws derive.
    rule : str or None
        "auto" for the default method, the class name of a rule, or None for plain backpropagation.
    rule_settings : dict of str to str
        The `repr` of each parameter of the rule.
    recipes : dict of str to int
        For the default method, the number of members that selected each hyperparameter configuration, in descending
        order.
    monotone : dict of str to int
        The constraint of each constrained input: 1 for non-decreasing, -1 for non-increasing.
    members : int
        Number of networks in the ensemble.
    validation_fractions : tuple of float
        The fraction of the rows that each member held out.
    hidden_layer_sizes : tuple of int
        Number of units in each hidden layer.
    activations : tuple of str
        The activation functions in use, the most common first.
    epochs : int
        The largest number of epochs for which a member was trained.
    diagnostics : tuple of Diagnostic
        The diagnostics of the fit, of either severity.
    versions : dict of str to str
        The versions of potentia and its dependencies.
    group_column : str
        The identifier or the date input from which the clusters were derived, or that was excluded for repeating
        `groups`, or "".
    fixed_effects : dict of str to int
        The number of levels of each fixed effect, by name.
    missing : {"impute", "indicator"}
        How the inference treats missing inputs.
    imputations : int or None
        Number of stacked imputations that were passed to `fit`. `rows` counts one of them.
    has_entry : bool
        Whether the rows of a survival model have entry times.
    has_unit_root : bool
        Whether the residuals are so close to a random walk that no test is given.
    groups_chance_ties : bool
        Whether chance ties of the target counted as duplicates, as they did in release 0.2.0.
    """

    rows: int
    observations: int
    events: int | None
    groups: int | None
    grouped_by: GroupOrigin | None
    strata: int | None
    weighted: bool
    fingerprint: str
    seed: int
    rule: str | None
    rule_settings: dict[str, str]
    recipes: dict[str, int]
    monotone: dict[str, int]
    members: int
    validation_fractions: tuple[float, ...]
    hidden_layer_sizes: tuple[int, ...]
    activations: tuple[str, ...]
    epochs: int
    diagnostics: tuple[Diagnostic, ...]
    versions: dict[str, str]
    group_column: str = ""
    fixed_effects: dict[str, int] = field(default_factory=dict)
    missing: Literal["impute", "indicator"] = "indicator"
    imputations: int | None = None
    has_entry: bool = False
    has_unit_root: bool = False
    groups_chance_ties: bool = False

    @property
    def is_clustered(self) -> bool:
        """Whether the rows are dependent within clusters. Duplicates only stay together in splits."""
        return self.grouped_by not in (None, "duplicates")

    @property
    def structure(self) -> Structure:
        """The fit's decisions about its table, with which the same rows are read again."""
        return Structure(
            fixed_effects=tuple(self.fixed_effects),
            identifier=self.group_column if self.group_column and self.grouped_by != "time" else None,
            time_block_count=self.groups if self.grouped_by == "time" else None,
            has_unit_root=self.has_unit_root,
            groups_chance_ties=self.groups_chance_ties,
        )

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """The diagnostics that could change a conclusion."""
        return tuple(diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "warning")


@dataclass(frozen=True, kw_only=True)
class FittedState(DeploymentState):
    """The complete result of a fit: the state for scoring new rows, the interpretation and the fit's metadata.

    Construction checks that the parts are consistent, since they may come from a corrupt model file.
    """

    importances: NDArray[np.float64]  # (n_columns,)
    collective: CollectiveInterpretation | None
    findings: Findings | None
    run: Run
    labels: DisplayLabels = field(default_factory=DisplayLabels)

    @property
    def training_fingerprint(self) -> str:
        return self.run.fingerprint

    @property
    def training_diagnostics(self) -> tuple[Diagnostic, ...]:
        return self.run.diagnostics

    def __post_init__(self) -> None:
        super().__post_init__()
        expected_shape = (len(self.schema.columns),)
        if self.importances.shape != expected_shape:
            raise ValueError(
                f"The importances do not match the columns: shape {self.importances.shape}; expected {expected_shape}."
            )
        if self.collective is not None and not self.collective.matches(self.predictor):
            raise ValueError("The arrays of `collective` do not match the shapes of `predictor`.")
        if self.findings is not None:
            self._check_findings(self.findings)

    def _check_findings(self, findings: Findings) -> None:
        if self.collective is None:
            raise ValueError("The parts do not match: `findings` requires `collective`, which is None.")
        if not set(findings.outcomes) <= set(self.target.outcomes):
            raise ValueError("The outcomes of `findings` do not match `target.outcomes`.")
        if set(findings.input_table["input"]) != set(self.schema.names):
            raise ValueError("The inputs of `findings` do not match `schema.names`.")

    def add_diagnostic(self, diagnostic: Diagnostic) -> Self:
        """Return a copy whose diagnostics start with `diagnostic`, for a step that preceded the fit."""
        run = replace(self.run, diagnostics=(diagnostic, *self.run.diagnostics))
        return replace(self, run=run)
