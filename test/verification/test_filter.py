"""The judge's formula, on made-up measurements."""

import numpy as np
import pytest

from dbow_loop.verification.filter import LONGEST_DELAY, ROW, advance
from dbow_loop.verification.weights import WEIGHTS, Weights

NOTHING = {"moved": 1, "scatter": 0.25, "own_scatter": 0.25, "shift": 1}
NIGHT = {"over_negatives": 1.2, "over_mirrored": 1.4}
VIEW = {"matches": 200, "cells": 90, "spread": 35, "shift": 0.25, "agreeing": 0.7, "planar": 0.8}
SAME_VIEW = VIEW | {"shift": 0.05, "over_negatives": 3, "over_mirrored": 3}


def judged(keyframes):
    """Each keyframe is a list of candidates. Returns their scores at once, and in hindsight."""
    table = np.zeros(sum(map(len, keyframes)), ROW)
    at_once, before, start = [], 0, 0
    for frame, candidates in enumerate(keyframes):
        for row, measured in zip(table[start:], candidates, strict=False):
            for name, value in (NOTHING | {"frame": frame} | measured).items():
                row[name] = value
        advance(table, before, start, start + len(candidates), WEIGHTS)
        before, start = start, start + len(candidates)
        at_once += table["score"][before:start].tolist()
    return np.array(at_once), table["score"]


def run(distances, measured):
    return [[measured | {"distance": distance}] for distance in distances]


def alone(measured):
    return judged([[measured]])[0][0]


def test_there_are_at_most_thirty_numbers():
    assert len(Weights._fields) <= 30


@pytest.mark.parametrize("distances", [range(30), range(30, 0, -1), np.arange(0, 60, 2.0)])
def test_appearance_needs_a_run_at_any_speed_or_heading(distances):
    at_once, _ = judged(run(distances, NIGHT))
    assert at_once[:5].max() < 1 < at_once[20:].min()


def test_hindsight_reaches_the_start_of_a_run_and_no_further():
    _, later = judged(run(range(5), {}) + run(range(5, 30), NIGHT))
    assert later[:5].max() < 0.1 and later[7:].min() > 1


def test_hindsight_is_never_later_than_promised():
    faint = {"over_negatives": 0.4, "over_mirrored": 0.4}
    keyframes = run(range(30), faint) + run(range(30, 33), VIEW)
    before, after = judged(keyframes[:30])[1], judged(keyframes)[1][:30]
    assert np.flatnonzero(after != before).min() >= 30 - LONGEST_DELAY


def test_a_gap_is_filled_only_where_it_has_some_support():
    faint = {"over_negatives": 0.6, "over_mirrored": 0.6}
    at_once, later = judged(
        run(range(5), VIEW) + run([5], faint) + run([6, 7], VIEW) + run([8], {}) + run(range(9, 14), VIEW)
    )
    assert at_once[5] < 1 < later[5]
    assert later[8] < 0.1


def test_features_without_an_image_count_by_their_spread():
    assert alone({"agreeing": np.nan, "spread": 40}) > 1 > alone({"agreeing": np.nan, "spread": 10})


def test_standing_before_a_look_alike_gains_nothing():
    assert judged(run([5] * 50, NIGHT | {"moved": 0}))[1].max() < 0.5


def test_scattered_places_make_no_run():
    assert judged(run(np.arange(30) * 37 % 200, NIGHT))[1].max() < 0.5


def test_the_past_closes_no_loop_alone():
    at_once, _ = judged(
        run(range(20), VIEW) + run(range(20, 24), {"over_negatives": 0.2, "over_mirrored": 0.2})
    )
    assert at_once[19] > 1 > 2 * at_once[20:].max()


def test_a_hypothesis_that_slides_back_lends_no_belief():
    at_once, _ = judged(run([*range(30), 29, 29, 28, 28, 27, 27, 26, 26], NIGHT))
    assert at_once[29] > 1 > 2 * at_once[-1]


def test_a_stronger_run_outweighs_a_look_alike():
    weaker = VIEW | {"disagreeing": 0.3, "spread": 8}
    assert alone(VIEW) > 1 > alone(weaker)
    at_once, later = judged([*run(range(10), VIEW), [weaker | {"distance": 10}, VIEW | {"distance": 80}]])
    assert at_once[-2] > 1 > later[-1]


@pytest.mark.parametrize(
    "against",
    [
        {"over_negatives": 0.1, "over_mirrored": 0.1},  # the same viewpoint, and patches that do not agree
        {"over_mirrored": -2, "shift": 0.3},
        {"planar": 0.99, "agreeing": 0.6, "disagreeing": 0.3},
        {"lasting": 0.35},
        {"still": 60, "shift": 0.005},
        {"plain": 0.9, "shift": 0},
        {"vetoed": 1},
    ],
    ids=["look-alike", "mirror image", "poster", "repeated print", "projector", "dirt", "odometry"],
)
def test_each_kind_of_evidence_against_a_loop_suffices(against):
    assert alone(SAME_VIEW) > 1 > 2 * alone(SAME_VIEW | against)
