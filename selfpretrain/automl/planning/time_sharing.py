"""Divide a number of seconds among steps that each need some time at least, and can use some time at most."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

SPARE_SHARE = 1e-6  # stands for a share of 0, so that such a step gets only the time that the others cannot use


@dataclass(frozen=True)
class Claim:
    """What one step asks of the time. `least`, `most` and `wanted` are in seconds."""

    share: float  # relative to those of the other steps
    least: float  # with less, the step is left out
    most: float  # it cannot use more
    wanted: float = 0  # it gets this much whatever its share
    required: bool = False  # it stays in even with less than its least
    needs: tuple[str, ...] = ()  # it is left out unless one of these steps stays in


def in_proportion(claims: Mapping[str, Claim], seconds: float) -> dict[str, float]:
    """Return each step's seconds: in proportion to its share, but between what it wants and what it can use."""
    scale = min(1, seconds / (sum(claim.wanted for claim in claims.values()) or 1))  # if they want more than there is

    def allot(seconds_per_share: float) -> dict[str, float]:
        return {
            name: min(claim.most, max(scale * claim.wanted, seconds_per_share * (claim.share or SPARE_SHARE)))
            for name, claim in claims.items()
        }

    low, high = 0.0, seconds / SPARE_SHARE
    for _ in range(60):  # bisect for the most seconds per share that fit
        middle = (low + high) / 2
        low, high = (middle, high) if sum(allot(middle).values()) <= seconds else (low, middle)
    return allot(low)


def with_needs_met(claims: Mapping[str, Claim]) -> dict[str, Claim]:
    """Return the claims without those that need a step which is not among the ones before them."""
    kept: dict[str, Claim] = {}
    for name, claim in claims.items():
        if not claim.needs or kept.keys() & claim.needs:
            kept[name] = claim
    return kept


def share_out(claims: Mapping[str, Claim], seconds: float) -> dict[str, float]:
    """Return the seconds of each step that stays in.

    While some steps get less than their least, the one that is furthest from it is dropped. In a tie, the last is.
    """
    kept = with_needs_met(claims)
    if seconds == math.inf:
        return dict.fromkeys(kept, math.inf)
    while True:
        given = in_proportion(kept, seconds)
        starved = [name for name, claim in kept.items() if not claim.required and given[name] < claim.least]
        if not starved:
            return given
        worst = min(reversed(starved), key=lambda name: given[name] / kept[name].least)
        kept = with_needs_met({name: claim for name, claim in kept.items() if name != worst})
