"""Outcome families, one per module. `base.Family` defines their interface."""

from potentia.families.base import Family
from potentia.families.binomial import Binomial
from potentia.families.competing_risks import CompetingRisks
from potentia.families.fractional import Fractional
from potentia.families.gamma import Gamma
from potentia.families.gaussian import Gaussian
from potentia.families.multinomial import Multinomial
from potentia.families.ordinal import Ordinal
from potentia.families.poisson import Poisson
from potentia.families.survival import Survival
from potentia.families.tweedie import Tweedie

#: Family classes by the name that a saved model stores. A family's fields are saved in order, so do not reorder them.
FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Gaussian,
        Poisson,
        Gamma,
        Tweedie,
        Binomial,
        Multinomial,
        Ordinal,
        Survival,
        Fractional,
        CompetingRisks,
    )
}

__all__ = [
    "FAMILIES",
    "Binomial",
    "CompetingRisks",
    "Family",
    "Fractional",
    "Gamma",
    "Gaussian",
    "Multinomial",
    "Ordinal",
    "Poisson",
    "Survival",
    "Tweedie",
]
