"""A run's files, from made-up results."""

import csv

import numpy as np

from dbow_loop.config import Config
from dbow_loop.replay.output import run_output
from dbow_loop.result import Evidence, KeyframeInfo, Loop, Result, by_query


def keyframe(index, session=1):
    return KeyframeInfo(index, session, 0, "camera", index * 10**9, index, (64, 48))


def loop(query, match, session=1):
    pixels = np.zeros((0, 2), np.float32)
    return Loop(keyframe(query, session), keyframe(match, 0), 0.9, Evidence.APPEARANCE, pixels, pixels)


def rows(path):
    columns = ("query_index", "match_index", "reported_index")
    return [tuple(row[name] for name in columns) for row in csv.DictReader(path.read_text().splitlines())]


def test_a_late_loop_names_its_own_query_and_a_retracted_one_moves(tmp_path):
    with run_output(tmp_path, Config()) as output:
        output.write("a", Result(0, "camera", keyframe(20), (loop(20, 3), loop(18, 1), loop(19, 2))))
        output.write("b", Result(0, "camera", keyframe(25), retracted=(loop(19, 2), loop(9, 4, session=0))))
    assert rows(tmp_path / "loops.csv") == [("18", "1", "20"), ("20", "3", "20")]
    assert rows(tmp_path / "retracted.csv") == [("19", "2", "20"), ("9", "4", "")]
    assert (tmp_path / "loops.csv").read_text().splitlines()[0].endswith(",cov_55,reported_index")


def test_loops_are_grouped_by_query_from_the_oldest():
    groups = by_query([loop(20, 3), loop(18, 1), loop(20, 2)])
    assert [(query.id, [each.match.id for each in own]) for query, own in groups.items()] == [
        (18, [1]),
        (20, [3, 2]),
    ]
