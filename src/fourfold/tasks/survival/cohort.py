"""Some people with their risks and their follow-up, and their measures with intervals that allow for censoring."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression

from fourfold.checks.performance.score_intervals import PersonSample, ScoreIntervals
from fourfold.record.basis import Estimate, Measured, Share, Undefined, contrast, value_of
from fourfold.stats import clusters
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.validation import Linearized, ScoreCells
from fourfold.tasks.survival.censoring import Censoring, FollowUp
from fourfold.tasks.survival.concordance import concordance

MAX_RISK_BANDS = 5
"""Five bands take out about nine tenths of the bias that one covariate causes (Cochran 1968)."""
_MIN_BAND_ROWS = 50
_NOBODY = Undefined("no row has both a risk and a known follow-up")
_TOO_FEW_FOLLOWED = Undefined("too few of these people were followed to the horizon; choose an earlier one")
_PART_NOT_FOLLOWED = Undefined("too few of one large group were followed to the horizon; choose an earlier one")
_MAX_UNFOLLOWED = 0.05
"""Others may stand in for a part of the cohort that was not followed to the horizon only up to this share."""


@dataclass(frozen=True)
class Cohort:
    """Parallel arrays with an entry for each row whose risk and follow-up are known."""

    follow_up: FollowUp
    risk: Floats
    """Higher where the event is expected sooner. It is a probability only if the scores are risks."""
    weight2: Floats
    """Each row's squared weight, or its weight where that counts people."""
    person: Ints | None = None
    flagged: list[Mask] = field(default_factory=list)
    """For each cut-off, whether the risk reaches it."""

    def __len__(self) -> int:
        return len(self.risk)

    def __getitem__(self, rows: Ints | Mask) -> "Cohort":
        person = None if self.person is None else self.person[rows]
        flagged = [is_flagged[rows] for is_flagged in self.flagged]
        return Cohort(self.follow_up[rows], self.risk[rows], self.weight2[rows], person, flagged)

    def count(self, among: Mask | bool = True) -> int:
        """Return the number of these rows, or of the people that they stand for in a table of counts."""
        return round(float((self.follow_up.weight**2 / self.weight2 * among).sum()))

    def unfollowed(self, codes: Ints) -> list[int]:
        """Return the codes of the parts that were not followed to the horizon, and are too large to do without."""
        weight = self.follow_up.weight
        large = np.flatnonzero(np.bincount(codes, weight) > _MAX_UNFOLLOWED * weight.sum())
        return [int(code) for code in large if not self.follow_up.reaches_horizon(codes == code)]

    def risk_bands(self) -> Ints:
        """Return each row's quantile of the risk. There are fewer of them where the rows are few."""
        bands = min(max(len(self) // _MIN_BAND_ROWS, 1), MAX_RISK_BANDS)
        return np.searchsorted(np.quantile(self.risk, np.arange(1, bands) / bands), self.risk)


@dataclass(frozen=True, eq=False)
class Estimates:
    """The measures of one cohort."""

    cohort: Cohort
    lost_with: Ints | None = None
    """A code for each row, where some parts of the cohort are lost at other rates than the rest."""
    by_risk: bool = False
    """Whether those who were lost are taken to be like those of a similar risk who stayed, and not like all of them."""

    @cached_property
    def undefined(self) -> Undefined | None:
        """Why nothing can be said of the outcomes at the horizon, if that is so."""
        if not len(self.cohort):
            return _NOBODY
        if not self.cohort.follow_up.reaches_horizon(self._everyone):
            return _TOO_FEW_FOLLOWED
        return _PART_NOT_FOLLOWED if self.lost_with is not None and self.cohort.unfollowed(self.lost_with) else None

    @cached_property
    def _everyone(self) -> Mask:
        return np.ones(len(self.cohort), bool)

    @cached_property
    def _strata(self) -> Ints:
        strata = np.zeros(len(self.cohort), np.int64) if self.lost_with is None else self.lost_with
        # The gaps between the codes keep a thin band with its own part.
        return 2 * MAX_RISK_BANDS * strata + (self.cohort.risk_bands() if self.by_risk else 0)

    @cached_property
    def censoring(self) -> Censoring:
        return Censoring(self.cohort.follow_up, self._strata)

    @cached_property
    def linearized_concordance(self) -> Linearized | None:
        return None if self.undefined else concordance(self.censoring, self.cohort.risk)

    @cached_property
    def linearized_risk(self) -> Linearized | None:
        return None if self.undefined else self.censoring.share(self.cohort.follow_up.has_event, self._everyone)

    @cached_property
    def concordance(self) -> Measured:
        if self.linearized_concordance is None:
            return self.undefined or Undefined("nobody had the event by the horizon while another was still without it")
        has_event = self.cohort.follow_up.has_event
        return self._share(self.linearized_concordance, self._everyone, self.cohort.count(has_event), is_skewed=True)

    @cached_property
    def observed_risk(self) -> Measured:
        if self.linearized_risk is None:
            return self.undefined or _NOBODY
        return self._share(self.linearized_risk, self._everyone, self._known_size(self.censoring, self._everyone))

    @cached_property
    def expected(self) -> Measured:
        """The mean stated risk with no error, since calibration is about the risks that these very people got."""
        if not len(self.cohort):
            return _NOBODY
        return Estimate(estimate=np.average(self.cohort.risk, weights=self.cohort.follow_up.weight), below=0, above=0)

    @property
    def mean_risk(self) -> Measured:
        """The mean stated risk, with the interval for all such people."""
        if (mean := value_of(self.expected)) is None:
            return _NOBODY
        influences = (self.cohort.risk - mean) / self.cohort.follow_up.weight.sum()
        return self._share(Linearized(mean, influences), self._everyone, self.cohort.count())

    @property
    def observed_over_expected(self) -> Measured:
        if len(self.cohort) and not self.cohort.risk.any():
            return Undefined("every risk is 0, so nothing is expected")
        return contrast("ratio", self.observed_risk, self.expected)

    @property
    def calibration_gap(self) -> Measured:
        return self.undefined or contrast("difference", self.expected, self.observed_risk)

    @property
    def lost_rate(self) -> Measured:
        if not len(self.cohort):
            return _NOBODY
        return Share(hits=self.cohort.count(self.cohort.follow_up.is_lost), total=self.cohort.count())

    @cached_property
    def scores(self) -> ScoreIntervals:
        """The validation measures of a binary outcome, on those whose outcome is known, with their weights."""
        cohort = self.cohort
        weights = self.censoring.weights
        cells = ScoreCells(
            level=cohort.risk,
            score=cohort.risk,
            event=cohort.follow_up.has_event,
            weight=cohort.follow_up.weight * weights,
            weight2=cohort.weight2 * weights**2,
        )[weights > 0]
        if cohort.person is None:
            return ScoreIntervals(cells)
        return ScoreIntervals(cells, PersonSample(cells, cohort.person[weights > 0], 1.0))

    def fitted_risk(self) -> Floats:
        """Return each row's risk by the isotonic regression of these people's outcomes on their scores."""
        cells = self.scores.cells
        levels, level_of = np.unique(cells.score, return_inverse=True)
        weights = np.bincount(level_of, cells.weight)
        rates = np.bincount(level_of, cells.weight * cells.event) / weights
        return np.asarray(np.interp(self.cohort.risk, levels, isotonic_regression(rates, weights=weights).x))

    @property
    def calibration_slope(self) -> Measured:
        return self.undefined or self.scores.calibration_slope()

    @property
    def brier(self) -> Measured:
        return self.undefined or self.scores.brier()

    def error_rates(self, cut: int) -> dict[str, Measured]:
        """Return the rates of the decisions at a cut-off against the outcomes at the horizon.

        Each side of the cut-off has its own weights, so one side may be lost sooner than the other.
        """
        if self.undefined:
            return dict.fromkeys(["tpr", "fnr", "fpr", "tnr", "precision"], self.undefined)
        is_flagged = self.cohort.flagged[cut]
        has_event = self.cohort.follow_up.has_event
        censoring = Censoring(self.cohort.follow_up, 2 * self._strata + is_flagged)

        def rate(hits: Mask, among: Mask, if_empty: str) -> Measured:
            share = censoring.share(hits, among)
            return (
                Undefined(if_empty) if share is None else self._share(share, among, self._known_size(censoring, among))
            )

        no_event = "nobody had the event by the horizon"
        only_events = "everyone had the event by the horizon"
        return {
            "tpr": rate(is_flagged, has_event, no_event),
            "fnr": rate(~is_flagged, has_event, no_event),
            "fpr": rate(is_flagged, ~has_event, only_events),
            "tnr": rate(~is_flagged, ~has_event, only_events),
            "precision": rate(has_event, is_flagged, "nobody with a known outcome reaches the cut-off"),
        }

    def _known_size(self, censoring: Censoring, among: Mask) -> float:
        """Return Kish's effective number of these rows whose outcome is known, or of their people."""
        weights = censoring.weights * among
        masses = self.cohort.follow_up.weight * weights
        if self.cohort.person is not None:
            return float(masses.sum() ** 2 / (np.bincount(self.cohort.person, masses) ** 2).sum())
        return float(masses.sum() ** 2 / (self.cohort.weight2 @ weights**2))

    def _share(self, rate: Linearized, among: Mask, known_size: float, is_skewed: bool = False) -> Share:
        """Return the rate as a share of as many trials as would give it its variance.

        A rate of 0 or 1 shows no variance, and has `known_size` trials. Where a few rows can carry most of the
        variance, it `is_skewed`, and the interval is widened for that.
        """
        cohort = self.cohort
        spread = rate.value * (1 - rate.value)
        variance = float(cohort.weight2 @ rate.influences**2)
        size = known_size
        if spread > 1e-9 and variance > 1e-24:
            size = spread / variance
            if cohort.person is not None or (is_skewed and len(cohort) == cohort.count()):
                size = min(size, self._clustered_size(rate))
        total = max(cohort.count(among & (~cohort.follow_up.is_lost | among.all())), 1)
        return Share(hits=rate.value * total, total=total, size=None if np.isclose(size, total) else size)

    def _clustered_size(self, rate: Linearized) -> float:
        cohort = self.cohort
        weight = cohort.follow_up.weight
        person = np.arange(len(cohort)) if cohort.person is None else cohort.person
        influences = np.bincount(person, weight * rate.influences).astype(np.float64)
        sizes = np.bincount(person, weight).astype(np.float64)
        return clusters.effective_size(rate.value, clusters.cluster_variance(influences, sizes, np.ones(len(sizes))))
