"""No frame waits for a kernel after `warm_up`, and the map does not notice it."""

import subprocess
import sys
from dataclasses import replace

import cv2
from map_samples import LAP, SIZE, answers, detector, frames, landmark_frame, run, scene, true_pose
from numba.core.dispatcher import Dispatcher

from dbow_loop.support import rigid


def signatures():
    modules = [module for name, module in sys.modules.items() if name.startswith("dbow_loop")]
    kernels = {
        value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)
    }
    return {f"{kernel.__name__}{signature}" for kernel in kernels for signature in kernel.signatures}


def varied_frames():
    """A lap and a bit, by turns with depth, stereo, odometry, calibration alone, and large in colour."""
    for index, frame in enumerate(frames(0, LAP + 10, metric=True)):
        kind = index % LAP // 2 % 5
        frame = replace(frame, depth=None) if kind else frame
        if kind == 1:
            placement = (0.1, 0, 0, 0, 0, 0, 1)
            right = scene().render(true_pose(index) @ rigid.from_values(placement), SIZE)
            frame = replace(
                frame, right=right, right_calibration=replace(frame.calibration, placement=placement)
            )
        elif kind == 3:
            frame = replace(frame, odometry=None)
        elif kind == 4:
            image = cv2.cvtColor(cv2.resize(frame.image, (960, 720)), cv2.COLOR_GRAY2BGR)
            image[-100:] = cv2.cvtColor(cv2.resize(frames(0, 1)[0].image, (960, 100)), cv2.COLOR_GRAY2BGR)
            frame = replace(frame, image=image, calibration=None)
        yield frame


def check_that_no_kernel_is_left(path):
    with detector(path, max_keyframes=LAP) as opened:
        opened.warm_up()
        warmed = signatures()
        results = list(opened.process_all(varied_frames()))
        assert sum(len(result.loops) for result in results) > 5
        assert opened.erase("front", results[3].stamp_ns)
        for minute, place in enumerate((2, 12, 22, 2, 12)):
            opened.process(landmark_frame(place, minute + 1, 300 * minute, "features"))
        assert opened.erase("features", 120 * 10**9)
    assert any(result.loops for result in run(path, frames(0, 5), all_frames=False, localization=True))
    assert len(warmed) > 15
    assert not signatures() - warmed, signatures() - warmed


def test_no_kernel_gains_a_signature_in_a_real_run(tmp_path):
    # In a process of its own, where no other test has loaded a kernel.
    script = f"import sys; sys.path[:0] = {sys.path!r}; import test_warm_up as t; "
    script += "t.check_that_no_kernel_is_left(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "a.db"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_warming_up_touches_neither_the_file_nor_the_run(tmp_path):
    inputs = frames(0, 10) + frames(LAP, LAP + 5)
    with detector(tmp_path / "a.db") as opened:
        results = [opened.process(frame) for frame in inputs[:12]]
        before = {path: path.read_bytes() for path in tmp_path.glob("*[bl]")}
        opened.warm_up()
        assert len(before) == 2 and {path: path.read_bytes() for path in before} == before
        results += [opened.process(frame) for frame in inputs[12:]]
    expected = run("", inputs)
    assert answers(results) == answers(expected)
    assert [result.keyframe for result in results] == [result.keyframe for result in expected]
