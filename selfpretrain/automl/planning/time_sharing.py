"""Share seconds among steps that each need a least time, and can use a most."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

SPARE_SHARE = 1e-6  # stands for a share of 0


@dataclass(frozen=True)
class Claim:
    share: float
    least: float  # with fewer seconds, the step is left out
    most: float
    wanted: float = 0  # it gets these whatever its share
    required: bool = False
    needs: tuple[str, ...] = ()  # it is left out unless one of these steps stays in


def in_proportion(claims: Mapping[str, Claim], seconds: float) -> dict[str, float]:
    """Return each step's seconds: in proportion to its share, but between what it wants and what it can use."""
    scale = min(1, seconds / (sum(own.wanted for own in claims.values()) or 1))

    def at(level: float) -> dict[str, float]:
        return {
            name: min(own.most, max(scale * own.wanted, level * (own.share or SPARE_SHARE)))
            for name, own in claims.items()
        }

    low, high = 0.0, seconds / SPARE_SHARE
    for _ in range(60):  # bisection
        level = (low + high) / 2
        low, high = (level, high) if sum(at(level).values()) <= seconds else (low, level)
    return at(low)


def with_needs_met(claims: Mapping[str, Claim]) -> dict[str, Claim]:
    kept: dict[str, Claim] = {}
    for name, own in claims.items():
        if not own.needs or kept.keys() & own.needs:
            kept[name] = own
    return kept


def share_out(claims: Mapping[str, Claim], seconds: float) -> dict[str, float]:
    """Return the seconds of the steps that stay in. The step that is furthest from its least goes first."""
    kept = with_needs_met(claims)
    if seconds == math.inf:
        return dict.fromkeys(kept, math.inf)
    while True:
        given = in_proportion(kept, seconds)
        starved = [name for name, own in kept.items() if not own.required and given[name] < own.least]
        if not starved:
            return given
        worst = min(reversed(starved), key=lambda name: given[name] / kept[name].least)
        kept = with_needs_met({name: own for name, own in kept.items() if name != worst})
