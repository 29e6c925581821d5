"""The search for one keyframe's loops: retrieve, judge, and estimate poses."""

from dataclasses import replace

import numpy as np

from dbow_loop.config import Config
from dbow_loop.database.keyframe import Keyframe
from dbow_loop.database.keyframe_map import KeyframeMap
from dbow_loop.sequence import Sequence
from dbow_loop.stopwatch import Stopwatch
from dbow_loop.timeline import SECOND
from dbow_loop.verification.candidates import ISLAND, by_appearance, by_words
from dbow_loop.verification.consistency import Track
from dbow_loop.verification.judge import Judge, Verdict
from dbow_loop.verification.objects import Box, without
from dbow_loop.verification.pose import with_poses

_SETTLED = 2.5  # a score that a second search need not better


def find_loops(
    query: Keyframe,
    place: np.ndarray | None,
    sequence: Sequence,
    keyframes: KeyframeMap,
    config: Config,
    timed: Stopwatch,
) -> Verdict:
    """Judge `query`, whose place vector is `place`, and move the tracks of its `sequence` on."""
    with timed("retrieval"):
        recent = keyframes.recent(query, round(config.min_age * SECOND))
        places = [] if place is None else by_appearance(place, keyframes, recent, config)
        tracks = [found for track in sequence.tracks if (found := _on_the_map(track, keyframes))]

    def judged(seen: Keyframe) -> tuple[Verdict, Box | None]:
        with timed("retrieval"):
            words = by_words(seen, keyframes, recent, config)
        with timed("verification"):
            judge = Judge(seen, keyframes, recent, config, censored=seen is not query)
            return judge.decide(words, places, tracks, sequence.moved), judge.repeated_object()

    verdict, poster = judged(query)
    if poster is not None and verdict.best_score < _SETTLED:  # it may have drawn the search astray
        second, _ = judged(without(query, poster, sequence.vocabulary))
        verdict = max(verdict, second, key=lambda each: each.best_score)
    with timed("pose"):
        verdict = with_poses(verdict, query, keyframes, config)
    sequence.tracks = verdict.tracks
    return verdict


def _on_the_map(track: Track, keyframes: KeyframeMap) -> Track | None:
    """A track whose keyframe was erased or retired goes on from another of the same place."""
    if track.stop.info.id in keyframes.stops:
        return track
    route = keyframes.route(track.stop.info)
    if route.stops and abs((stop := route.nearest(track.stop.travel)).steps_from(track.stop)) <= ISLAND:
        return replace(track, stop=stop)
    return None
