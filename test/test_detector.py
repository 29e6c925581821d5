"""The whole detector on a rendered walk, whose truth is exact."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks.accuracy import outcome
from benchmarks.variations import VARIATIONS, Footage
from benchmarks.workload import FALSE, LOOP, OVERLAP
from dbow_loop import Config, Frame, LoopDetector
from dbow_loop.errors import ConfigError, InputError, MapError
from dbow_loop.features.extractor import Extractor
from dbow_loop.frontend.timeline import SECOND
from dbow_loop.replay.rendered import LAP_SECONDS, walk
from dbow_loop.result import Evidence, Stage
from dbow_loop.retrieval.candidates import by_words, island_leaders
from dbow_loop.vocabulary.training import train_vocabulary

RATE, SIZE = 2.0, (320, 240)
LAP = round(LAP_SECONDS * RATE)
ALL = Config(all_frames=True)


def rendered(seed, laps):
    frames = walk(RATE, SIZE, seed, laps).frames
    lag = np.subtract.outer(*[np.arange(len(frames))] * 2)
    apart = np.minimum(lag % LAP, -lag % LAP)
    truth = np.select([(apart == 0) & (lag > 0), apart <= LAP // 4], [LOOP, OVERLAP], FALSE)
    return Footage([f.image() for f in frames], np.array([f.stamp_ns for f in frames]), np.tril(truth, -1))


@pytest.fixture(scope="module")
def footage():
    return rendered(seed=0, laps=1.5)


def frames_of(footage):
    return list(map(Frame, footage.images, footage.stamps_ns.tolist()))


def results_of(frames, config=ALL):
    with LoopDetector(config) as detector:
        return [detector.process(frame) for frame in frames]


def digest(results):
    return [
        [(each.match.index, each.score, each.inliers) for each in result.candidates] for result in results
    ]


@pytest.fixture(scope="module")
def results(footage):
    return results_of(frames_of(footage))


def assert_finds_the_revisit(footage, config=ALL, recall=85):
    found = outcome(footage, config)
    assert found.false.sum() == 0
    assert found.recall(footage.wanted) >= recall


@pytest.mark.parametrize(
    "parameters",
    [{}, {"all_frames": False}, {"appearance": False}, {"live_idf": False}, {"hamming_weighting": False}],
    ids=str,
)
def test_the_second_lap_closes_on_the_first(footage, parameters):
    assert_finds_the_revisit(footage, ALL.updated(parameters))


@pytest.mark.parametrize("name", ["dimmed", "rim", "bonnet", "clock", "poster", "speed"])
def test_changed_footage_gives_no_false_loop(footage, name):
    assert_finds_the_revisit(VARIATIONS[name](footage), recall=80)


@pytest.mark.parametrize(("branching", "depth"), [(32, 2), (2, 11)])
def test_defaults_suit_other_vocabularies(footage, tmp_path, branching, depth):
    extractor = Extractor(Config())
    descriptors = [extractor.describe(image).descriptors for image in rendered(seed=5, laps=0.5).images]
    train_vocabulary(descriptors, branching, depth).save(tmp_path / "words.npz")
    assert_finds_the_revisit(footage, ALL.updated({"vocabulary": str(tmp_path / "words.npz")}))


def test_the_same_input_gives_the_same_output_on_threads(footage, results):
    with LoopDetector(ALL) as detector:
        assert digest(detector.process_all(frames_of(footage))) == digest(results)


def test_every_frame_has_loops_or_a_reason_with_its_numbers(results):
    for result in results:
        assert any(loop.query == result.keyframe for loop in result.loops) != bool(result.reason)
    reasons = [result.reason for result in results if result.reason]
    assert {Stage.AGE, Stage.MATCHING} <= {reason.stage for reason in reasons}
    assert all(reason.value <= reason.threshold == getattr(ALL, reason.parameter) for reason in reasons)


def test_a_higher_threshold_keeps_the_better_loops(footage, results):
    def found(results):
        return {
            (loop.query.index, loop.match.index): loop.score for result in results for loop in result.loops
        }

    usual = found(results)
    threshold = sorted(usual.values())[len(usual) // 2]
    strict = found(results_of(frames_of(footage), replace(ALL, min_score=threshold)))
    assert min(strict.values()) >= threshold
    assert {pair for pair, score in usual.items() if score >= threshold} <= strict.keys()
    assert {query for query, _ in strict} <= {query for query, _ in usual}


@pytest.mark.parametrize("seconds", [0, 10])
def test_candidates_are_just_older_than_min_age(footage, seconds):
    results = results_of(frames_of(footage)[:30], replace(ALL, min_age=seconds))
    ages = [each.query.stamp_ns - each.match.stamp_ns for result in results for each in result.candidates]
    assert seconds * SECOND < min(ages) <= (seconds + 2) * SECOND


@pytest.mark.parametrize("all_frames", [False, True])
def test_a_robot_that_stands_still_reports_nothing(footage, all_frames):
    random = np.random.default_rng(0)
    standing = [cv2.add(footage.images[9], random.integers(0, 9, SIZE[::-1], np.uint8)) for _ in range(30)]
    images = [*footage.images[:10], *standing, *footage.images[10:13]]
    results = results_of(
        [Frame(image, i * SECOND) for i, image in enumerate(images)], Config(all_frames=all_frames)
    )
    assert not any(result.loops for result in results)
    assert all_frames or {result.reason.stage for result in results[11:40]} == {Stage.SELECTION}


def test_a_raw_camera_gives_no_more_keyframes_for_its_rate():
    slow, fast = (
        sum(result.keyframe is not None for result in results_of(walk(rate, SIZE, laps=0.2).frames, Config()))
        for rate in (10, 30)
    )
    assert 4 < slow <= fast < 1.5 * slow


def test_appearance_closes_loops_where_orb_cannot_unless_geometry_is_asked_for(footage):
    # In a negative, edges keep their orientation and every bit of a descriptor flips.
    negative = replace(
        footage, images=[*footage.images[:LAP], *(255 - image for image in footage.images[LAP:])]
    )
    loops = [loop for result in results_of(frames_of(negative))[LAP:] for loop in result.loops]
    assert len(loops) > 12
    assert all(footage.truth[loop.query.index, loop.match.index] >= OVERLAP for loop in loops)
    assert {(loop.evidence, loop.inliers) for loop in loops} == {(Evidence.APPEARANCE, 0)}
    geometric = results_of(frames_of(negative), replace(ALL, geometric_only=True))
    assert not any(result.loops for result in geometric[LAP:])


def test_a_jump_back_in_time_starts_a_session_that_closes_on_the_first(footage):
    again = results_of(frames_of(footage)[:12] * 2)[12:]
    assert {result.keyframe.session for result in again} == {1}
    assert [(result.loops[0].match.session, result.loops[0].match.index) for result in again] == [
        (0, index) for index in range(12)
    ]


def test_only_thresholds_change_while_it_runs():
    with LoopDetector() as detector:
        detector.config = Config(min_score=2)
        assert detector.config.min_score == 2.0
        with pytest.raises(ConfigError, match="features"):
            detector.config = Config(features=500)


def test_frames_may_share_one_buffer(footage, results):
    def frames():
        buffer = np.empty_like(footage.images[0])
        for frame in frames_of(footage)[:30]:
            buffer[:] = frame.image
            yield replace(frame, image=buffer)

    with LoopDetector(ALL) as detector:
        assert digest(detector.process_all(frames())) == digest(results[:30])


def test_a_closed_detector_takes_no_frame(footage):
    with LoopDetector() as detector:
        assert detector
    with pytest.raises(MapError, match="closed"):
        detector.process(footage.images[0], 0)


@pytest.mark.parametrize(
    "fields",
    [{"camera": 0}, {"camera": "\udc80"}, {"calibration": np.eye(3)}, {"features": np.zeros(3)}],
    ids=ascii,
)
def test_a_frame_names_its_wrong_field(fields):
    with pytest.raises(InputError, match=next(iter(fields))):
        Frame(None, 0, **fields)


def test_parameters_take_paths_and_numpy_numbers(tmp_path):
    config = Config(map=tmp_path, features=np.int64(500), min_score=np.float32(2))
    assert config == Config(map=str(tmp_path), features=500, min_score=2.0)
    assert (type(config.features), type(config.min_score)) == (int, float)


def test_a_poster_in_every_frame_does_not_hide_the_revisit(footage):
    assert_finds_the_revisit(VARIATIONS["posters"](footage), recall=80)


def test_covisible_keyframes_are_one_group_and_set_the_floor(footage):
    extractor = Extractor(Config())
    seen = [extractor.describe(image).features for image in footage.images[: LAP + 1]]

    def ranking(landmarks_of):
        with LoopDetector(ALL) as detector:
            for i, features in enumerate(seen):
                features = replace(features, landmarks=np.resize(landmarks_of(i), len(features)))
                detector.process(Frame(None, i * SECOND, features=features))
            keyframes = detector._keyframes
            recent = keyframes.recent(keyframes[LAP], 10 * SECOND)
            found = by_words(keyframes[LAP], keyframes, recent, ALL)
            return found[0][1], len(island_leaders(found, keyframes))

    (score, groups), (linked_score, linked_groups) = ranking(lambda i: [i]), ranking(lambda i: [i // 40])
    assert score <= 1 < linked_score
    assert groups > linked_groups == 1
