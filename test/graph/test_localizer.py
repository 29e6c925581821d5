"""Localisation from made-up fixes along a straight street."""

import numpy as np

from dbow_loop.graph.localizer import Fix, Localizer
from dbow_loop.graph.odometry import Step
from dbow_loop.graph.pose_graph import Constraint
from dbow_loop.support import rigid


def at(metres):
    return rigid.from_motion(np.array([metres, 0, 0, 0, 0, 0.0]))


class Robot:
    """Drives a metre a keyframe, which its odometry makes 1.02."""

    def __init__(self):
        self.localizer, self.key, self.poses, self.retracted = Localizer(), -1, {}, []

    def drive(self, *places, late=0, gap=0.0):
        """A keyframe for each place: where its fix says that it is, or was `late` keyframes ago."""
        for place in places:
            self.key += 1
            loop = Constraint(self.key - late, round(place or 0), np.eye(4), np.eye(6) * 1e-5)
            fixes = [] if place is None else [Fix(loop, at(place), "chain", place)]
            step = Step(at(1.02), np.array([0.011, 0.001]), np.full(2, gap))
            poses, retracted = self.localizer.advance(self.key, step, fixes)
            self.poses |= poses
            self.retracted += retracted
        estimate = self.localizer.estimate
        return round(estimate.pose[0, 3]) if estimate and estimate.is_localized else None

    @property
    def path(self):
        return [round(pose[0, 3]) for _, pose in sorted(self.poses.items())]


def test_two_keyframes_place_the_robot_and_odometry_carries_it_on():
    robot = Robot()
    assert robot.drive(None, 50) is None and robot.localizer.is_undecided
    assert robot.drive(51) == 51 and not robot.localizer.is_undecided
    sure = robot.localizer.estimate.covariance
    assert robot.drive(*[None] * 10) == 61
    assert robot.localizer.estimate.covariance[0, 0] > 10 * sure[0, 0]
    assert robot.path == list(range(50, 62))


def test_two_fixes_that_disagree_place_nothing():
    assert Robot().drive(50, 90) is None


def test_late_fixes_count_for_their_own_keyframes():
    robot = Robot()
    robot.drive(*[None] * 5)
    assert robot.drive(50, 51, late=3) == 54
    assert min(robot.poses) == 2 and robot.path == [50, 51, 52, 53, 54]


def test_late_fixes_correct_the_path_from_where_the_robot_was_put_down():
    robot = Robot()
    assert robot.drive(50, 51, 52, None, None, 92, 93, 94) == 94
    assert robot.drive(90, 91, late=5) == 96
    assert robot.path == [50, 51, 52, *range(90, 97)]


def test_a_late_fix_from_before_a_break_does_not_lose_the_robot():
    robot = Robot()
    robot.drive(50, 51, None)
    assert robot.drive(None, gap=1.0) is None
    assert robot.drive(54, 55) == 55
    assert robot.drive(52, late=4) == 56


def test_one_false_fix_moves_nothing_and_is_retracted():
    robot = Robot()
    assert robot.drive(50, 51, 90) == 52
    assert robot.drive(53) == 53 and robot.retracted == [(2, 90)]


def test_a_robot_that_is_carried_off_is_lost_and_then_recovers():
    robot = Robot()
    assert robot.drive(50, 51, 52, 90, 91) is None
    assert robot.drive(92) == 92
    assert robot.drive(93, 94, 95) == 95 and not robot.retracted
    assert robot.path == [50, 51, 52, *range(90, 96)]


def test_a_run_of_false_fixes_is_undone_when_the_true_ones_resume():
    robot = Robot()
    assert robot.drive(50, 51, 52, *range(90, 95), 58, 59, 60) == 60
    assert robot.path == list(range(50, 61)) and [match for _, match in robot.retracted] == list(
        range(90, 95)
    )


def test_a_robot_long_without_a_fix_is_lost():
    robot = Robot()
    assert robot.drive(50, 51, *[None] * 400) is None
    assert robot.drive(452, 453) == 453
