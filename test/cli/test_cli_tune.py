import json
import re
import sys
from contextlib import redirect_stdout
from io import StringIO

import cv2
import numpy as np
import pytest
from recordings import write_walk

from dbow_loop.cli.main import main
from dbow_loop.config import Config
from dbow_loop.evaluation import tuning
from dbow_loop.evaluation.criteria import Criteria
from dbow_loop.evaluation.sources import TruthSource
from dbow_loop.evaluation.trial import Course, Tally, Trial
from dbow_loop.evaluation.truth import Label
from dbow_loop.evaluation.tuning import MIN_WRONG, Tuner
from dbow_loop.parameter_file import load_config, write_config
from dbow_loop.replay import open_input

RATE = 2


def cli(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_walk(tmp_path_factory.mktemp("tune") / "walk", RATE)


@pytest.fixture(scope="module")
def tune(folder):
    """Start so strictly that nothing is found, with a map that the trials must leave alone."""
    start = folder.parent / "start.yaml"
    start.write_text(f"/**: {{ros__parameters: {{min_score: 60.0, map: {folder.parent}/my.map}}}}")
    fixed = "--all-frames", "--rate", RATE, "--params", start, "-p", "candidates:=5", "-p", "features:=500"

    def run(out, *more):
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(StringIO()) as printed:
            patch.setattr(tuning, "MIN_WRONG", 10)  # the walk is short
            assert cli("tune", folder, *fixed, "--trials", 3, "--out", out, *more) == 0
        return printed.getvalue().replace(str(out), ""), out.read_text()

    return run


@pytest.fixture(scope="module")
def tuned(folder, tune):
    return tune(folder.parent / "tuned.yaml", "--jobs", 1)


def test_a_run_with_the_tuned_file_finds_what_tuning_promised(folder, tuned, tmp_path):
    config = load_config(folder.parent / "tuned.yaml")
    assert (config.candidates, config.map) == (5, str(folder.parent / "my.map"))
    assert not (folder.parent / "my.map").exists()
    arguments = "--params", folder.parent / "tuned.yaml", "--map", "", "--min-recall", 70, "--max-false", 0
    assert cli("eval", folder, "--rate", RATE, *arguments, "--out", tmp_path) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert config.min_score >= 1.5 * metrics["highest_wrong_score"]
    fit, held_out = np.array(re.findall(r"(\d+)/(\d+)", re.search("written.*", tuned[0])[0]), int)
    found, wanted = fit + held_out
    assert held_out[0] > 0
    assert (metrics["loop_frames"], metrics["recall"]) == (wanted, round(100 * found / wanted, 1))


def test_processes_give_the_same_result(tune, tuned, tmp_path):
    assert tune(tmp_path / "tuned.yaml", "--jobs", 2) == tuned


def test_a_cluster_gives_the_same_result(tune, tuned, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    loopback["worker_dashboard_address"] = "127.0.0.1:0"
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **loopback) as cluster:
        assert tune(tmp_path / "tuned.yaml", "--scheduler", cluster.scheduler_address) == tuned
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) >= 2


def test_mistakes_are_one_line(folder, tmp_path, capsys, monkeypatch):
    mine, out = tmp_path / "mine.yaml", tmp_path / "out.yaml"
    content = "/**: {ros__parameters: {min_age: 9.0}}  # mine"
    mine.write_text(content)
    (tmp_path / "1.jpg").symlink_to(folder / "1.jpg")
    monkeypatch.setitem(sys.modules, "distributed", None)
    for arguments, message in [
        ([folder, "--out", tmp_path], "is a folder"),
        ([folder, "--params", mine, "--out", mine], "would replace"),
        ([folder, "-p", f"calibration:={mine}", "--out", mine], "would replace"),
        ([folder, "--out", folder / "camera.yaml"], "would replace"),
        ([folder, "--map", tmp_path / "site.db", "--out", tmp_path / "site.db"], "such as tuned.yaml"),
        ([tmp_path, "--out", out], "needs the truth"),
        ([folder, "--out", out, "--margin", 0.5], "--margin must"),
        ([folder, "--out", out, "--trials", 0], "at least 1"),
        ([folder, "--out", out, "--truth", "a", "--truth", "b"], "--truth once"),
        ([folder, "--out", out, "--scheduler", "nowhere"], "needs Dask"),
    ]:
        assert cli("tune", *arguments) == 1
        assert message in capsys.readouterr().err
    assert (mine.read_text(), out.exists()) == (content, False)


def tally(config, right, false, wrong=MIN_WRONG, revisits=1):
    """Of a judge that accepts every score from min_score up."""
    counts = (sum(score >= config.min_score for score in scores) for scores in (right, false))
    wrong_scores = np.r_[false, np.full(wrong, 0.01)]
    return Tally(config.min_score, frozenset(range(revisits)), *counts, np.array(right, float), wrong_scores)


@pytest.mark.parametrize(
    ("start", "trial", "expected"),
    [
        # Borne out; and the same with a wrong score that only the held-out frames show.
        (([0.8], [], [0.9], []), ([0.8], [0.2], [0.9], [0.2]), {"min_score": 0.6, "candidates": 8}),
        (([0.8], [], [0.9], []), ([0.8], [0.2], [0.9], [0.5]), {"min_score": 0.76, "candidates": 8}),
        # No gain within the margin on the held-out frames, a loss there, and too little evidence.
        (([0.8], [], [0.9], []), ([0.8], [0.2], [0.9], [0.7]), {}),
        (([0.8, 0.8], [], [2], []), ([0.8, 0.8], [], [0.1], []), {}),
        (([0.8], [], [0.9], [], 5), ([0.8], [], [0.9], [], 5), {}),
        # The start itself is unsafe.
        (([3], [], [3], [1.25], 5), ([3], [], [3], [1.25], 5), {"min_score": 1.88}),
    ],
)
def test_only_evidence_loosens_the_parameters(start, trial, expected):
    def judge(config):
        each = trial if config.candidates == 8 else start
        return Trial(config, tally(config, *each[:2], *each[4:]), tally(config, *each[2:4]))

    config = Config(min_score=1.0, candidates=4)
    best = judge(config.updated({"min_score": 0.6, "candidates": 8}))
    choice = Tuner(config, (), 1.5).choose(judge(config), best, judge)
    assert ("lowers the margin" in choice.verdict) == ("candidates" in expected)
    assert choice.config == config.updated(expected)
    assert ("bear the best trial out" in choice.verdict) == (expected.get("min_score") == 0.6)


def test_a_false_late_loop_under_min_score_raises_it_until_a_run_has_none():
    def judge(config):
        part = tally(config, [3], [0.2])
        return Trial(config, part, part._replace(false=int(config.min_score < 1.5)))

    first = judge(Config(min_score=1.0))
    choice = Tuner(first.config, (), 1.5).choose(first, first, judge)
    assert 1.5 <= choice.config.min_score < 2 and not choice.rows["written"].whole.false


def test_keyframes_get_denser_only_where_that_finds_another_revisit(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "MIN_WRONG", 1)
    start, out, config = (
        tmp_path / "start.yaml",
        tmp_path / "out.yaml",
        Config(keyframe_change=0.9, features=500),
    )
    write_config(config, start)
    fixed = "--rate", RATE, "--params", start, "--trials", 1, "--jobs", 1, "--out", out
    assert cli("tune", folder, *fixed) == 0
    assert load_config(out).keyframe_change == 0.9

    recording = open_input(folder, None, RATE)
    course = Course.describe(
        recording, TruthSource(folder, recording, config, None, None), Criteria(), config, id
    )
    count, keyframes = len(recording), list(course.described_frames)
    truth = course.truth.labels(*np.indices((count, count)).reshape(2, -1)).reshape(count, count)
    truth[keyframes] = np.minimum(truth[keyframes], Label.NEAR)  # so that the revisit lies between keyframes
    cv2.imwrite(str(tmp_path / "truth.png"), np.tril(truth, -1))
    assert cli("tune", folder, *fixed, "--truth", tmp_path / "truth.png") == 0
    assert load_config(out).keyframe_change < 0.9
