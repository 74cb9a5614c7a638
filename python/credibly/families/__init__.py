"""The distributions that a response may have."""

from credibly.families.base import Family
from credibly.families.continuous import Gaussian, Student
from credibly.families.counts import Binomial, NegativeBinomial, Poisson

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (Gaussian(), Binomial(), Poisson(), NegativeBinomial(), Student())
}
