"""Shares of people by their outcome at a horizon, weighted by the inverse probability of censoring (IPCW).

Those whose outcome is known stand in for those who were lost, by the inverse of Kaplan and Meier's chance of still
being followed. The share with the event is then exactly Kaplan and Meier's estimate, with Greenwood's variance, or
Aalen and Johansen's where events compete.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.validation import Linearized

CENSORED = 0
EVENT = 1
COMPETING = 2
"""The status of a person to whom something else happened, which rules the event out."""
FOLLOWED = 3
"""The status of a person who reached the horizon without any event."""
MIN_FOLLOWED = 10
MIN_FOLLOWING = 0.2
"""Fewer than `MIN_FOLLOWED` people cannot stand in for the others where the chance of being followed is under this."""


@dataclass(frozen=True)
class FollowUp:
    """What is known of each person up to a horizon."""

    time: Floats
    status: Ints
    weight: Floats

    @classmethod
    def until(cls, horizon: float, durations: Floats, statuses: Ints, weight: Floats) -> "FollowUp":
        """Return the follow-up cut at the horizon. One who was censored exactly then was followed for long enough."""
        is_followed = (durations > horizon) | ((durations == horizon) & (statuses == CENSORED))
        return cls(np.minimum(durations, horizon), np.where(is_followed, FOLLOWED, statuses), weight)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Ints | Mask) -> "FollowUp":
        return FollowUp(self.time[rows], self.status[rows], self.weight[rows])

    @cached_property
    def has_event(self) -> Mask:
        return np.asarray(self.status == EVENT)

    @cached_property
    def is_lost(self) -> Mask:
        return np.asarray(self.status == CENSORED)

    @cached_property
    def step(self) -> Ints:
        """Each person's place in the order of leaving. At one time, events come before censoring."""
        leaves_last = self.is_lost | (self.status == FOLLOWED)
        order = 2 * np.unique(self.time, return_inverse=True)[1] + leaves_last
        steps: Ints = np.unique(order, return_inverse=True)[1]
        return steps

    def by_step(self, values: Floats | Mask) -> Floats:
        """Return the weighted sum of the values among those who leave at each step."""
        return np.bincount(self.step, self.weight * values).astype(np.float64)

    def from_step(self, values: Floats | Mask) -> Floats:
        """Return the weighted sum of the values among those who leave at each step or later."""
        return self.by_step(values)[::-1].cumsum()[::-1]

    def following(self, members: Mask) -> Floats:
        """Return these people's chance of still being followed just before each step, and then after the last."""
        hazard = divide(self.by_step(members & self.is_lost), self.from_step(members))
        return np.concatenate([[1.0], np.cumprod(1 - hazard)])

    def reaches_horizon(self, members: Mask) -> bool:
        """Return whether enough of these people were followed to the horizon to stand in for those who were lost."""
        if np.count_nonzero(members & (self.status == FOLLOWED)) >= MIN_FOLLOWED:
            return True
        return bool(members.any() and self.following(members)[-1] >= MIN_FOLLOWING)


class Censoring:
    """The weights of a follow-up, within strata whose members may be lost at different rates.

    A stratum of which too few reach the horizon joins the one with the nearest code.
    """

    def __init__(self, follow_up: FollowUp, strata: Ints) -> None:
        self.follow_up = follow_up
        codes, index = np.unique(strata, return_inverse=True)
        usable = np.array([code for code in codes if follow_up.reaches_horizon(strata == code)] or codes[:1])
        joined = np.abs(codes[:, None] - usable).argmin(axis=1)[index]
        self.strata: list[Mask] = [joined == place for place in range(len(usable))]
        self.weights = np.zeros(len(follow_up))
        """How many people each one stands for. It is 0 for those who were lost."""
        for members in self.strata:
            is_known = members & ~follow_up.is_lost
            self.weights[is_known] = 1 / follow_up.following(members)[follow_up.step[is_known]]

    def share(self, hits: Mask, among: Mask) -> Linearized | None:
        """Return the share of hits among some people, or None if the outcome of none of them is known.

        The influences allow for the weights having been estimated, which makes the share less variable.
        """
        follow_up = self.follow_up
        total = float(follow_up.weight @ (self.weights * among))
        if not total:
            return None
        value = min(float(follow_up.weight @ (self.weights * (hits & among))) / total, 1.0)
        residuals = self.weights * among * (hits - value)
        influences = residuals.copy()
        for members in self.strata:
            lost = follow_up.by_step(members & follow_up.is_lost)
            at_risk = follow_up.from_step(members)
            later_residuals = np.append(follow_up.from_step(residuals * members)[1:], 0.0)
            mean_residual = divide(later_residuals, at_risk - lost)
            compensator = np.cumsum(mean_residual * divide(lost, at_risk))
            steps = follow_up.step[members]
            influences[members] += follow_up.is_lost[members] * mean_residual[steps] - compensator[steps]
        return Linearized(value, influences / total)


def loss_trend(follow_up: FollowUp, covariate: Floats, strata: Ints) -> float:
    """Return the log-rank test's z for whether, within strata, those with a higher covariate are lost sooner."""
    excess = 0.0
    variance = 0.0
    for code in np.unique(strata):
        members = strata == code
        is_lost = members & follow_up.is_lost
        at_risk = follow_up.from_step(members)
        mean = divide(follow_up.from_step(members * covariate), at_risk)
        spread = divide(follow_up.from_step(members * covariate**2), at_risk) - mean**2
        lost = follow_up.by_step(is_lost)
        excess += float(follow_up.weight @ (is_lost * covariate) - lost @ mean)
        variance += float(lost @ spread)
    variance *= float(follow_up.weight @ follow_up.weight / follow_up.weight.sum())
    return excess / variance**0.5 if variance > 1e-9 else 0.0


def divide(numerator: Floats, denominator: Floats) -> Floats:
    """Return the quotients, which are 0 where nobody is left to divide by."""
    quotients: Floats = np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator > 0)
    return quotients
