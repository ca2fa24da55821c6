"""The hyperparameter configuration of a member."""

from dataclasses import dataclass, field

from potentia.networks.rules import Rule


@dataclass(frozen=True, eq=False)
class TrainingConfig:
    """The hyperparameters that determine how a member is trained. Configs are compared and hashed by identity.

    A run consists of `step_count` *steps*, each of which applies the rule and then trains. A *check* is an evaluation
    of the validation loss.
    """

    rule: Rule | None
    hidden_layer_sizes: tuple[int, ...]
    activation: str
    n_knots: int
    member_count: int
    validation_fraction: float
    batch_size: int
    learning_rate: float
    epoch_count: int  # Of the whole run or, if `rule.retrains`, of each step.
    step_count: int
    early_stopping: bool
    name: str = ""
    monotone: dict[int, int] = field(default_factory=dict)  # The direction of each constrained column, by its index.

    # The ensemble.
    reserved_member_count: int = 0  # The number of members that use this config regardless of its validation loss.
    min_member_count: int | None = None  # The other members are trained only if they are expected to lower the loss.
    full_holdout_members: int | None = None  # Later members hold out half of `validation_fraction`, to train on more.
    max_epochs: int = 0  # Hyperparameter selection may raise `epoch_count` up to this.
    kept_slot_candidates: tuple[int, ...] = ()  # The values of `kept_slot_count` that selection may try, descending.

    # Regularization and optimization.
    weight_decay: float = 0.0  # The L2 penalty, relative to the summed loss.
    ramp_gain: float = 1.0  # Scales the ramp features. Lower values give more nearly linear curves.
    swap_count: int = 0  # Swap noise: the number of an input's values, per 64 rows, that are taken from another row.
    starts_from_constant: bool = False  # Whether the initial network has zero ramp weights and a constant output.
    anneals_learning_rate: bool = False  # Whether the learning rate warms up and then decays linearly to zero.
    ema_decay: float = 0.0  # The decay per step of the weights' exponential moving average. 0 disables the average.
    kept_slot_count: int | None = None  # The other slots are pruned during the run. None keeps all.

    # Validation.
    check_interval: int = 1  # In steps.
    max_checks_without_improvement: int | None = None  # Ends the run or, if `rule.retrains`, the step.
    reference_losses: tuple[float, ...] = ()  # Earlier members' mean loss at each check. Stabilizes early stopping.
    snapshot_interval: int | None = None  # The steps between recorded snapshots of the weights.

    @property
    def validation_fractions(self) -> tuple[float, ...]:
        """The fraction of the rows that each member holds out."""
        full_holdout_members = self.full_holdout_members or self.member_count
        return tuple(
            self.validation_fraction if index < full_holdout_members else self.validation_fraction / 2
            for index in range(self.member_count)
        )
