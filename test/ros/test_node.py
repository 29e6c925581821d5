"""The node as a robot meets it: in another process, over DDS."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")

import ros_harness
from diagnostic_msgs.msg import DiagnosticStatus
from rcl_interfaces.srv import DescribeParameters, GetParameters
from rclpy.qos import qos_profile_sensor_data
from rclpy.subscription import Subscription
from ros_harness import NODE, PATIENCE, image, rows
from sensor_msgs.msg import CompressedImage, Image
from std_srvs.srv import Trigger

from dbow_loop.config import PARAMETERS
from dbow_loop.inputs.messages import stamp_of
from dbow_loop.replay.rendered import walk
from dbow_loop.ros.messages import to_header, to_image
from dbow_loop.ros.tables import MATCHES

CONFIG = Path(__file__).parents[2] / "config"
SECOND = 10**9
probe = ros_harness.probe
running, node = ros_harness.shared_node("-p", "all_frames:=true")


@pytest.fixture(scope="module")
def views():
    return ros_harness.lap()


def test_the_outputs_describe_the_same_loops(probe):
    rendered = walk(rate=2)
    probe.record(Image, "debug_image")
    probe.start("--params-file", str(CONFIG / "default.yaml"))
    probe.wait_for_counts(probe.play(rendered.frames))
    got = probe.got
    probe.wait(lambda: len(got["loops"]) == len(got["loop_details"]) and got["debug_image"])

    assert len(got["loops"]) >= 5
    keyframes = [stamp_of(header) for header in got["keyframes"]]
    for path, details, matches in zip(got["loops"], got["loop_details"], got["matches"], strict=True):
        assert path.header == details.header == matches.header
        assert path.header in got["keyframes"]
        pairs = rows([matches], MATCHES)
        for pose, loop in zip(path.poses, rows([details]), strict=True):
            assert stamp_of(path.header) == rendered.frames[loop["query_index"]].stamp_ns
            assert stamp_of(pose.header) == int(loop["match_sec"]) * SECOND + int(loop["match_nanosec"])
            assert stamp_of(pose.header) in keyframes
            assert pose.header.frame_id == "camera"
            assert np.isnan([pose.pose.position.x, pose.pose.orientation.w]).all()
            assert np.count_nonzero(pairs["match_id"] == loop["match_id"]) == loop["inliers"]
            query, match = (rendered.poses[loop[f"{side}_index"]] for side in ("query", "match"))
            assert query[:3, 2] @ match[:3, 2] > 0, "the two cameras face apart"
    assert probe.log.count("loop: keyframe") == probe.count("loops")
    assert got["debug_image"][0].encoding == "bgr8"
    assert probe.interrupt() == 0
    assert "Traceback" not in probe.log


def test_receives_each_frame_once_from_publishers_of_either_reliability(node, views):
    reliable = node.publisher()
    node.send(reliable, image(views[0], 0))
    best_effort = node.publisher(qos_profile_sensor_data)
    node.wait(lambda: reliable.get_subscription_count() == 2)
    for second in range(1, 7):
        node.send((reliable, best_effort)[second % 2], image(views[second], second))
    for _ in range(3):  # a repeated stamp is no double
        node.send(reliable, image(views[6], 6))
    node.node.destroy_publisher(best_effort)
    node.wait(lambda: reliable.get_subscription_count() == 1)
    node.send(reliable, image(views[7], 7))

    node.wait_for_counts(11)
    assert [header.stamp.sec for header in node.got["processed"]] == [0, 1, 2, 3, 4, 5, 6, 6, 6, 6, 7]
    assert "incompatible" not in node.log
    assert node.count("lost") == 0, "each publisher numbers its own messages"


def test_the_dds_profile_carries_large_best_effort_images(probe):
    profile = {"FASTRTPS_DEFAULT_PROFILES_FILE": str(CONFIG / "fastdds.xml")}
    probe.start(**profile)
    camera = f"""
import numpy, rclpy
from rclpy.qos import qos_profile_sensor_data
from dbow_loop.ros.messages import Header, Image, to_header, to_image
rclpy.init()
node = rclpy.create_node("camera")
publisher = node.create_publisher(Image, "{probe.namespace}/image", qos_profile_sensor_data)
done = []
node.create_subscription(Header, "{probe.name}/processed", lambda h: done.append(h.frame_id), 100)
while not done:  # until the two have found each other
    publisher.publish(Image())
    rclpy.spin_once(node, timeout_sec=0.2)
for count in range(1, 11):
    publisher.publish(to_image(to_header(count, "large"), numpy.zeros((1080, 1920, 3), "uint8")))
    while done.count("large") < count:
        rclpy.spin_once(node, timeout_sec=0.2)
"""
    subprocess.run([sys.executable, "-c", camera], env=os.environ | profile, check=True, timeout=PATIENCE)
    probe.wait(lambda: [header.frame_id for header in probe.got["processed"]].count("large") == 10)


def test_silence_names_the_topic_and_the_cure(probe, views):
    probe.node.create_publisher(CompressedImage, "eye/compressed", 1)
    probe.start("-r", "image:=eye")
    probe.wait(lambda: probe.level == DiagnosticStatus.WARN)
    assert f"no image on {probe.namespace}/eye " in probe.log
    assert "set image_transport to compressed" in probe.status.message

    probe.send(probe.publisher(topic="eye"), image(views[0], 0))
    probe.wait(lambda: probe.level == DiagnosticStatus.OK)


def test_the_compressed_topic_follows_the_remapped_image(probe, views):
    probe.start("-r", "image:=eye", "-p", "image_transport:=compressed")
    publisher = probe.publisher(kind=CompressedImage, topic="eye/compressed")
    jpeg = cv2.imencode(".jpg", views[0])[1].tobytes()
    probe.send(publisher, CompressedImage(header=to_header(1, "camera"), format="jpeg", data=jpeg[:2000]))
    probe.send(publisher, CompressedImage(header=to_header(2, "camera"), format="jpeg", data=jpeg))
    probe.wait_for_counts(2)
    assert [stamp_of(header) for header in probe.got["keyframes"]] == [2]


def test_a_bad_frame_costs_that_frame_only(node, views):
    truncated, mislabelled, unknown, endless = (image(views[0], 103 + n / 10) for n in range(1, 5))
    endless.header.stamp.sec, endless.header.stamp.nanosec = 2**31 - 1, 2**32 - 1
    truncated.data = truncated.data[:1000]
    mislabelled.encoding, unknown.encoding = "rgb8", "{what} %s"
    messages = [
        image(views[0], 100),
        image(np.zeros((240, 320), np.uint8), 101),
        image(views[1][:4, :4], 102),
        image(views[2], 103),
        *(truncated, mislabelled, unknown, endless),
        image(views[3], 102.9),
        image(cv2.resize(views[4], (800, 450)), 104),
    ]
    publisher = node.publisher()
    for message in messages:
        node.send(publisher, message)
    node.wait_for_counts(len(messages))

    assert [header.stamp.sec for header in node.got["keyframes"]] == [100, 103, 104]
    assert (node.count("unusable"), node.count("late")) == (6, 1)
    assert 2 <= node.log.count("skipped a frame") < 7, "the warnings are throttled"

    session = node.count("session")
    for second in (1, 2, 3):
        node.send(publisher, image(views[second], second))
    node.wait_for_counts(len(messages) + 3)
    assert node.count("session") == session + 1
    assert node.got["keyframes"][-1].stamp.sec == 3


def test_a_camera_whose_stamps_stand_still_is_named_in_an_error(node, views):
    publisher = node.publisher()
    for view in views * 4:
        node.send(publisher, to_image(to_header(0, "stuck_camera"), view))
    node.wait(lambda: node.level == DiagnosticStatus.ERROR)
    errors = [line for line in node.log.splitlines() if "[ERROR]" in line]
    assert "stuck_camera" in errors[0]


def test_overload_drops_and_counts_frames_while_services_answer(probe, views):
    publisher = probe.start("-p", "all_frames:=true", "-p", "queue_size:=2").publisher()
    probe.call(Trigger, "reset")
    for burst in range(4):
        for number in range(25):
            publisher.publish(image(views[number % len(views)], 25 * burst + number))
        assert probe.set("min_score", 2.0 + burst).successful
        probe.wait_for_counts(25 * (burst + 1))

    assert probe.count("received") == probe.count("processed") + probe.count("dropped") == 100
    assert probe.count("dropped") > 0
    assert "faster than they are processed" in probe.log
    for number in range(25):
        publisher.publish(image(views[number % len(views)], 100 + number))
    assert probe.interrupt() == 0
    assert "Traceback" not in probe.log


@pytest.mark.skipif(not hasattr(Subscription, "CallbackType"), reason="this rclpy gives no sequence numbers")
def test_frames_that_dds_overwrites_during_a_stall_are_counted(probe, views):
    publisher = probe.start().publisher(qos=5)
    probe.send(publisher, image(views[0], 0))
    os.kill(probe.process.pid, signal.SIGSTOP)
    for second in range(1, 200):
        publisher.publish(image(views[0], second))
    os.kill(probe.process.pid, signal.SIGCONT)
    probe.wait(lambda: probe.count("received") + probe.count("lost") >= 200)
    assert probe.count("received") + probe.count("lost") == 200
    assert probe.count("lost") > 0
    assert "DDS has lost" in probe.log


def test_reset_and_live_thresholds_act_on_the_next_frames(node, views):
    publisher = node.publisher()
    assert node.set("min_age", 1000).successful
    sent = 0

    def loops_after_a_pass():
        nonlocal sent
        for view in views:
            node.send(publisher, image(view, sent))
            sent += 1
        node.wait_for_counts(sent)
        return node.count("loops")

    assert loops_after_a_pass() == loops_after_a_pass() == 0
    assert node.set("min_age", 10).successful
    loops = loops_after_a_pass()
    assert loops > 0

    session = node.count("session")
    assert node.call(Trigger, "reset").success
    assert loops_after_a_pass() == loops
    assert (node.count("session"), node.count("keyframes in map")) == (session + 1, len(views))


def test_parameters_are_described_and_checked(probe):
    probe.start("-p", "min_score:=3", "-p", "use_sim_time:=true")
    described = probe.call(DescribeParameters, "describe_parameters", names=list(PARAMETERS)).descriptors
    for descriptor, parameter in zip(described, PARAMETERS.values(), strict=True):
        assert (descriptor.description, descriptor.read_only) == (parameter.help, not parameter.live)
        ranges = [*descriptor.integer_range, *descriptor.floating_point_range]
        assert [(r.from_value, r.to_value) for r in ranges] == (
            [parameter.bounds] if parameter.bounds else []
        )

    for name, value in [
        ("min_score", -1),
        ("min_score", "high"),
        ("min_score", np.nan),
        ("features", 500),
        ("min_scor", 1),
    ]:
        result = probe.set(name, value)
        assert not result.successful
        assert name in result.reason
    assert probe.call(GetParameters, "get_parameters", names=["min_score"]).values[0].double_value == 3.0
    assert probe.node.count_subscribers("/clock") == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "min_scor:=2.0"], "unknown parameter min_scor; did you mean min_score?"),
        (["-p", "queue_size:=0"], "queue_size must be from"),
        (["-p", "vocabulary:=/no/such/file"], "/no/such/file"),
        (["-p", "cameras:=front 2nd"], "'2nd' is not a valid ROS name"),
        (["-p", "label_model:=/no/such/file"], "/no/such/file"),
        (["--params-file", "/no/such/file"], "/no/such/file"),
        (["--", "--params-file", "my.yaml"], "unknown argument --params-file; the node takes --ros-args"),
    ],
)
def test_a_bad_start_names_its_cause(probe, arguments, message):
    probe.spawn([*NODE, "--ros-args", *arguments])
    assert probe.process.wait(PATIENCE) == 1
    assert message in probe.log.splitlines()[-1]
    assert "Traceback" not in probe.log


def section(node, values):
    return f"{node}:\n  ros__parameters: {{{values}}}\n"


def as_files(folder, texts):
    for number, text in enumerate(texts):
        (folder / f"{number}.yaml").write_text(text)
        yield from ("--params-file", str(folder / f"{number}.yaml"))


@pytest.mark.parametrize(
    "texts",
    [
        [section("dbow_loop", "min_score: 3")],  # the node is in a namespace
        [section("/**/dbow_lop", "min_scor: 3")],
        [section("/**", "use_sim_time: true") + section("dbow_loop", "min_score: 3")],
        [section("loop_node", "min_score: 3"), section("/**", "all_frames: true")],
    ],
)
def test_a_parameter_file_that_applies_nothing_stops_the_start(probe, tmp_path, texts):
    probe.spawn_node(*as_files(tmp_path, texts))
    assert probe.process.wait(PATIENCE) == 1
    assert f"0.yaml: the file sets no parameter of the node {probe.name}; it has sections" in probe.log


@pytest.mark.parametrize(
    ("texts", "min_score"),
    [
        ([section("/**", "use_sim_time: true")], 1),
        ([section("planner", "tolerance: 1"), section("/**/dbow_loop", "min_score: 3")], 3),
    ],
)
def test_the_other_files_that_launch_files_pass_do_no_harm(probe, tmp_path, texts, min_score):
    probe.start(*as_files(tmp_path, texts))
    (value,) = probe.call(GetParameters, "get_parameters", names=["min_score"]).values
    assert value.double_value == min_score


def test_a_start_that_compiles_says_so_and_can_be_interrupted(probe, tmp_path):
    probe.spawn(NODE, NUMBA_CACHE_DIR=str(tmp_path))
    probe.wait(lambda: "compiling" in probe.log)
    assert probe.interrupt() == 0


def test_a_later_start_is_lean_keeps_to_one_core_and_ends_on_sigterm(running, probe):
    script = """
import sys
from dbow_loop.ros.main import main
code = main()
print("loaded:", *sys.modules)
import cv2, numba, threadpoolctl
pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
print("threads:", *{*pools, cv2.getNumThreads(), numba.config.NUMBA_NUM_THREADS})
sys.exit(code)
"""
    many = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "4")
    probe.spawn([sys.executable, "-c", script], **many)
    probe.wait(lambda: "listening" in probe.log)
    probe.process.terminate()
    assert probe.process.wait(PATIENCE) == 0
    assert "compiling" not in probe.log
    assert "dbow_loop.ros.node" in probe.log
    assert not re.search(r"dbow_loop\.labels|sklearn", probe.log), "without a label model"
    assert "threads: 1\n" in probe.log


def test_without_numba_it_prints_the_command_that_installs_it(probe):
    hide_numba = (
        "import sys; sys.modules['numba'] = None; from dbow_loop.ros.main import main; sys.exit(main())"
    )
    probe.spawn([sys.executable, "-c", hide_numba])
    assert probe.process.wait(PATIENCE) == 1
    assert f"-m pip install numba numpy=={np.__version__} 'coverage>=7.6.1'" in probe.log
