"""One verdict from both channels, geometry and the sequence."""

import math
from itertools import zip_longest
from typing import NamedTuple

from dbow_loop.config import Config
from dbow_loop.database.keyframe import Keyframe
from dbow_loop.database.keyframe_map import KeyframeMap
from dbow_loop.database.route import Stop
from dbow_loop.result import Evidence, Loop, Reason, Stage
from dbow_loop.verification.candidates import ISLAND, Ranking, island_leaders
from dbow_loop.verification.consistency import Sighting, Track, extend_tracks, worth_following
from dbow_loop.verification.evidence import Comparer, Contrast
from dbow_loop.verification.objects import Box, repeated

_CLIMB = 3  # keyframes that a track may gain or lose in one move
_PROMISING = 2  # new places whose agreement is worth the price of decoys


class Verdict(NamedTuple):
    loops: tuple[Loop, ...]
    candidates: tuple[Loop, ...]
    reason: Reason | None
    tracks: list[Track]  # for the camera's next keyframe

    @property
    def best_score(self) -> float:
        return self.candidates[0].score if self.candidates else 0.0


class Judge:
    """Judges one keyframe."""

    def __init__(
        self, query: Keyframe, keyframes: KeyframeMap, recent: set[int], config: Config, censored: bool
    ) -> None:
        self._query, self._keyframes, self._recent, self._config = query, keyframes, recent, config
        self._compare = Comparer(query, keyframes, config, censored)

    def decide(self, by_words: Ranking, by_appearance: Ranking, tracks: list[Track], moved: float) -> Verdict:
        config = self._config
        ahead = (self._follow(track, travel, moved) for track in tracks for travel in track.expected(moved))
        followed = list(filter(None, ahead))
        similar = [row for row in by_words if row[1] >= config.min_similarity]
        proposals = [island_leaders(ranking, self._keyframes) for ranking in (similar, by_appearance)]
        judged = extend_tracks(tracks, self._sightings(followed, proposals), moved)
        candidates = tuple(self._loop(track, judged[0].score) for track in judged)
        loops = tuple(
            loop
            for loop in candidates
            if loop.score >= config.min_score and (loop.inliers or not config.geometric_only)
        )
        reason = None if loops else self._reason(judged, by_words)
        return Verdict(loops, candidates, reason, worth_following(judged))

    def repeated_object(self) -> Box | None:
        """What `decide` found in several places at once."""
        return repeated(self._compare.flat_objects())

    def _sightings(self, followed: list[Stop], proposals: list[list[Stop]]) -> list[Sighting]:
        """Verify the tracks' places and a few new ones, which the channels take turns to propose."""
        places: list[list[Stop]] = []
        for stop in followed:
            _group(places, stop)
        tracked = len(places)
        for stop in dict.fromkeys(stop for pair in zip_longest(*proposals) for stop in pair if stop):
            if len(places) < tracked + self._config.candidates or _place_of(places, stop):
                _group(places, stop)
        best = [max(place, key=self._merit) for place in places]
        promising = best[:tracked] + sorted(best[tracked:], key=self._likeness, reverse=True)[:_PROMISING]
        sightings = []
        for stop in best:
            features = self._compare.features(stop)
            contrast = self._compare.contrast(stop) if stop in promising or features.weight else Contrast()
            aligned = features.aligned and self._likeness(stop) > 0
            sightings.append(Sighting(stop, features.weight, len(features.inliers) > 0, contrast, aligned))
        return sightings

    def _merit(self, stop: Stop) -> tuple[float, int]:
        features = self._compare.features(stop)
        return features.weight + math.log(self._likeness(stop) + 8), features.matches

    def _likeness(self, stop: Stop) -> float:
        return sum(self._compare.agreement(stop))

    def _follow(self, track: Track, travel: float, moved: float) -> Stop | None:
        """Climb the agreement along the track's route, starting at `travel`."""
        route = self._keyframes.route(track.stop.info)
        stop = route.nearest(travel)
        if stop.info.id in self._recent:
            stop = track.stop
        for _ in range(_CLIMB):
            around = (stop, *(route.beside(stop, side * max(moved, 0.3)) for side in (1, -1)))
            best = max(
                (s for s in around if s.info.id not in self._recent),
                key=self._likeness,
                default=None,
            )
            if best is None or best is stop:
                return best
            stop = best
        return stop

    def _loop(self, track: Track, best_score: float) -> Loop:
        # A camera is in one place. A much weaker second match is a look-alike, or that place from afar.
        score = track.score * math.sqrt(track.score / best_score) if track.score else 0.0
        query, match = self._query, self._keyframes[track.stop.info.id]
        inliers = self._compare.features(track.stop).inliers
        evidence = Evidence.FEATURES if len(inliers) else Evidence.APPEARANCE
        pixels = query.features.pixels[inliers[:, 0]], match.features.pixels[inliers[:, 1]]
        return Loop(query.info, match.info, score, evidence, *pixels)

    def _reason(self, judged: list[Track], by_words: Ranking) -> Reason:
        config = self._config
        if len(self._recent) == len(self._keyframes):
            return Reason(Stage.AGE, "seconds of travel", self._query.clock / 1e9, config.min_age, "min_age")
        if not judged:
            best = by_words[0][1] if by_words else 0.0
            return Reason(Stage.RETRIEVAL, "best word score", best, config.min_similarity, "min_similarity")
        track = judged[0]
        features = self._compare.features(track.stop)
        on_its_way = track.score >= config.min_score / 2 and not config.geometric_only
        if len(features.inliers) or on_its_way:
            return Reason(Stage.CONSISTENCY, "score", track.score, config.min_score, "min_score")
        if features.matches < config.min_inliers:
            return Reason(
                Stage.MATCHING, "consistent matches", features.matches, config.min_inliers, "min_inliers"
            )
        return Reason(Stage.GEOMETRY, "inliers", features.inlier_count, config.min_inliers, "min_inliers")


def _place_of(places: list[list[Stop]], stop: Stop) -> list[Stop] | None:
    return next((place for place in places if abs(stop.steps_from(place[0])) <= ISLAND), None)


def _group(places: list[list[Stop]], stop: Stop) -> None:
    if place := _place_of(places, stop):
        place.append(stop)
    else:
        places.append([stop])
