"""Evidence over time: a hypothesis follows an old trajectory while the camera retraces it.

Everything is in units of the score, and everything fades or grows per step of travel, so a camera that
lingers before a look-alike gains nothing by it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from dbow_loop.keyframe import KeyframeEntry
from dbow_loop.verification.evidence import NormalisedScore

_JUMP = 5.0  # steps that a hypothesis may leap along its trajectory
_SHADOW = 8.0  # steps around a hypothesis in which a weaker one only sees the same place from afar
_HYPOTHESES = 3  # and so loops of one keyframe; each costs a verification and a pose

# Strong evidence is features, or a contrast that look-alikes hardly reach. It counts at once, and fades fast.
_STRIKING = 1.4  # contrast
_STRIKING_WEIGHT = 0.6
_PASSED_ON = 0.6  # share that a step hands to the next
_CONFIRMED_MEMORY, _UNCONFIRMED_MEMORY = 0.85, 0.6  # with inliers in this keyframe, and without
_MAX_STRONG = 1.2

# Weak evidence is a contrast that is merely above chance. It takes a run of steps, and fades slowly.
_CHANCE = 0.35  # the contrast that the best of a few wrong keyframes reaches
_PLAIN = 0.9  # more than this counts no more, so a loop takes at least eight steps
_RUN_WEIGHT = 0.25
_HOLDING = 0.45  # a contrast that keeps a run from fading
_RUN_MEMORY = 0.95
_MAX_RUN = 1.5
_WORTH_RECKONING = 0.5  # a run that is looked for in two places when it lags

# What a keyframe needs, of either kind, for each unit that it inherits.
_SUPPORTING_NORMALISED, _SUPPORTING_FEATURES = 0.45, 0.125

# From the same viewpoint, patches outlast any change that ORB does. If they agree less, it is a look-alike.
_SAME_VIEW = 2.0  # the contrast at which aligned features count in full
_LOOK_ALIKE = 0.4  # the share that they always keep

# Signs that the past no longer holds.
_RIVAL = 0.6  # strong evidence for another place
_CERTAIN, _COLLAPSE = 2.0, 10.0  # evidence that no single step can shrink by this factor
_DOUBT = 0.4  # share of its past that a doubted hypothesis may use
_RECOVERY = 0.2  # trust regained in each step that holds
_FOLLOWING = 0.2  # a run that shows a trajectory being retraced, and not a camera that looks around
_RETREAT = (
    5.5  # steps, of the hypothesis back along that trajectory and of the camera since it last gained ground
)
_RETREAT_MEMORY = 0.25


class CandidateEvidence(NamedTuple):
    """What the query alone says about one old keyframe."""

    entry: KeyframeEntry
    features: float
    verified: bool  # by enough inliers, wherever they lie
    normalised: NormalisedScore
    aligned: bool = False  # features show the same viewpoint, and both keyframes have patches

    @property
    def strong(self) -> float:
        belief = min(1.0, max(_LOOK_ALIKE, self.normalised.best / _SAME_VIEW)) if self.aligned else 1.0
        return self.features * belief + max(0.0, self.normalised.robust - _STRIKING) * _STRIKING_WEIGHT


@dataclass(frozen=True)
class Hypothesis:
    """The belief that the camera is at `stop`."""

    entry: KeyframeEntry
    covered: tuple[float, float]  # the stretch of the old trajectory that has given evidence
    heading: int = 1  # along the old trajectory, or -1 against it
    score: float = 0.0
    strong: float = 0.0  # what the next keyframe inherits
    run: float = 0.0
    trust: float = 1.0
    stalled: float = 0.0  # steps of the camera since the hypothesis last gained ground
    last: float = 0.0  # the strong evidence of the last keyframe alone
    lag: float = 0.0  # steps that the camera has gained on the hypothesis, which may be caught on a landmark

    def expected(self, moved: float) -> list[float]:
        """Where on the old trajectory an equal speed leads: from here, and from where it last kept pace."""
        leads = (moved, moved + self.lag) if self.lag > 1 and self.run > _WORTH_RECKONING else (moved,)
        return [self.entry.distance + self.heading * lead for lead in leads]

    def reaches(self, entry: KeyframeEntry) -> bool:
        return -_JUMP <= entry.steps_from(self.entry) * self.heading <= _JUMP + self.lag

    def after_cut(self) -> "Hypothesis":
        """The view has jumped: at a sharp corner the hypothesis is still right, otherwise it will die out."""
        return replace(self, trust=_DOUBT)


def extend_hypotheses(
    hypotheses: list[Hypothesis], evidences: list[CandidateEvidence], moved: float
) -> list[Hypothesis]:
    """A hypothesis for each of the best few places, best first. An old one goes to its best sighting only."""
    inherited: dict[KeyframeEntry, Hypothesis] = {}
    for hypothesis in hypotheses:
        if near := [each for each in evidences if hypothesis.reaches(each.entry)]:
            inherited.setdefault(
                max(near, key=lambda each: each.features + max(0.0, each.normalised.best)).entry, hypothesis
            )
    rival = max((evidence.strong for evidence in evidences), default=0.0)
    extended = [_extend(inherited.get(evidence.entry), evidence, moved, rival) for evidence in evidences]
    distinct: list[Hypothesis] = []
    for hypothesis in sorted(extended, key=lambda hypothesis: -hypothesis.score):
        if all(abs(hypothesis.entry.steps_from(better.entry)) > _SHADOW for better in distinct):
            distinct.append(hypothesis)
    return distinct[:_HYPOTHESES]


def worth_following(hypotheses: list[Hypothesis]) -> list[Hypothesis]:
    alive = [hypothesis for hypothesis in hypotheses if hypothesis.strong + hypothesis.run > 0.02]
    return sorted(alive, key=lambda hypothesis: -hypothesis.strong - hypothesis.run)


def _extend(
    hypothesis: Hypothesis | None, evidence: CandidateEvidence, moved: float, rival: float
) -> Hypothesis:
    distance = evidence.entry.distance
    if hypothesis is None:
        hypothesis, moved, new_ground = Hypothesis(evidence.entry, (distance - 0.5, distance + 0.5)), 1.0, 1.0
    else:
        new_ground = max(0.0, hypothesis.covered[0] - distance, distance - hypothesis.covered[1])
    strong = hypothesis.strong * (_CONFIRMED_MEMORY if evidence.verified else _UNCONFIRMED_MEMORY) ** moved
    run = _longer_run(hypothesis.run, evidence, moved, new_ground)
    stalled = 0.0 if new_ground else hypothesis.stalled + moved
    behind = (hypothesis.covered[hypothesis.heading > 0] - distance) * hypothesis.heading
    if hypothesis.run > _FOLLOWING and behind > 0.5 and behind + stalled >= _RETREAT:
        # The camera has left the trajectory, and the hypothesis slides over its look-alikes.
        strong, run = strong * _RETREAT_MEMORY**moved, run * _RETREAT_MEMORY**moved
    if hypothesis.last > max(_CERTAIN, _COLLAPSE * evidence.strong) and evidence.normalised.best < _PLAIN:
        hypothesis = hypothesis.after_cut()  # one that look-alike views have hidden
    trust = min(1.0, hypothesis.trust + evidence.strong)
    outshone = rival > max(_RIVAL, 2 * evidence.strong)
    past = (strong + run) * (_DOUBT if outshone else trust)
    # The past never closes a loop alone, or every revisit would end in a false one.
    support = max(0.0, evidence.normalised.best) / _SUPPORTING_NORMALISED + min(
        strong, evidence.features / _SUPPORTING_FEATURES
    )
    return Hypothesis(
        evidence.entry,
        covered=(min(hypothesis.covered[0], distance), max(hypothesis.covered[1], distance)),
        heading=(1 if distance >= hypothesis.entry.distance else -1) if new_ground else hypothesis.heading,
        score=evidence.strong + min(past, support),
        strong=min(strong + evidence.strong * moved * _PASSED_ON, _MAX_STRONG),
        run=run,
        stalled=stalled,
        last=evidence.strong,
        trust=min(1.0, trust + _RECOVERY * moved * (support >= 1)),
        lag=0.0 if evidence.features else min(max(hypothesis.lag + moved - new_ground, 0.0), _JUMP),
    )


def _longer_run(run: float, evidence: CandidateEvidence, moved: float, new_ground: float) -> float:
    """Only spread agreement builds a run, and mostly on new ground. Any agreement keeps one going."""
    spread, best = evidence.normalised.spread, evidence.normalised.best
    if best < _HOLDING:
        run *= _RUN_MEMORY**moved
    if spread > _CHANCE:
        run += (min(spread, _PLAIN) - _CHANCE) * _RUN_WEIGHT * min(moved, new_ground)
    elif best < _CHANCE and not evidence.features:
        run -= min(_CHANCE - best, 1.0) * moved
    return min(max(run, 0.0), _MAX_RUN)
