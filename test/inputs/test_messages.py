"""Reading ROS messages, and the payloads of image transports."""

import gzip
import struct
import zlib
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pose_messages import Messages

from dbow_loop.errors import FrameError, InputError
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.keypoints import Features
from dbow_loop.inputs.messages import calibration_from, depth_from, features_from, frame_from, pose_from
from dbow_loop.inputs.transports import zstd
from dbow_loop.replay import open_input
from dbow_loop.support import rigid

M = Messages()
MS = 10**6
LENS = Calibration((64, 48), (50, 51, 32, 24), (-0.2, 0.05, 0, 0, 0))
PIXELS = np.zeros((2, 2), np.uint8)


def moved(x, yaw=0.0):
    return rigid.from_motion(np.array([x, 0, 0, 0, 0, yaw]))


@pytest.mark.parametrize("ros1", [False, True])
def test_camera_info(ros1):
    messages = Messages(ros1)
    placed = replace(LENS, placement=rigid.to_values(moved(0.1, 0.02)))
    assert np.allclose(calibration_from(messages.info(0, placed)).placement, placed.placement)
    cropped = calibration_from(messages.info(0, LENS, binning=2, roi=(8, 4, 40, 48)))
    assert (cropped.size, cropped.intrinsics) == ((24, 20), (25, 25.5, 11.75, 9.75))


def test_a_camera_info_with_only_p():
    plain = replace(LENS, distortion=())
    assert calibration_from(replace(M.info(0, plain), k=np.zeros(9))) == plain
    with pytest.raises(InputError, match="K is zero"):
        calibration_from(replace(M.info(0, LENS), k=np.zeros(9)))


@pytest.mark.parametrize("name", ["Brown Conrady", "brown_conrady", "Plumb-Bob", "pinhole"])
def test_other_names_of_the_usual_distortion(name):
    assert calibration_from(replace(M.info(0, LENS), distortion_model=name)) == LENS


def test_without_coefficients_only_a_curved_model_is_no_pinhole():
    plain = replace(LENS, distortion=())
    for name in ("pinhole", "Inverse Brown Conrady", "None", "no_distortion"):
        assert calibration_from(replace(M.info(0, plain), distortion_model=name)) == plain
    assert (
        calibration_from(replace(M.info(0, plain), distortion_model="Kannala Brandt4")).model == "equidistant"
    )
    with pytest.raises(InputError, match="equirectangular"):
        calibration_from(replace(M.info(0, plain), distortion_model="equirectangular"))


def test_a_pose_with_no_quaternion_is_none():
    message = M.odometry(0, np.eye(4))
    message.pose.pose.orientation.w = 0.0
    assert pose_from(message) is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("number", [np.inf, np.nan, 1e300])
def test_wild_numbers_are_refused_without_a_numpy_warning(number):
    for name in "kdrp":
        info = M.info(0, LENS)
        getattr(info, name)[0] = number
        with pytest.raises(InputError):
            calibration_from(info)
    for part in ("position", "orientation"):
        message = M.odometry(0, np.eye(4))
        getattr(message.pose.pose, part).x = number
        assert pose_from(message) is None


def test_overlapping_rows_of_a_cloud_count_against_the_limit():
    with pytest.raises(FrameError, match="from 1 to 10000 features"):
        features_from(replace(M.cloud(0, some_features()), height=2**31, row_step=1))


def test_depth_encodings():
    metres = np.array([[0, 0.5], [2.25, 7.0]], np.float32)
    millimetres = (1000 * metres).astype(np.uint16)
    for array in (metres, millimetres, metres.astype(">f4"), millimetres.astype(">u2")):
        assert np.array_equal(depth_from(M.image(0, array))(), array)

    def compressed(format, header, values):
        return depth_from(M.compressed(0, format, header + cv2.imencode(".png", values)[1].tobytes()))()

    assert np.array_equal(compressed("16UC1; compressedDepth png", bytes(12), millimetres), millimetres)
    a, b = 100 * 101, 1 - 100 * 101 / 10  # image_transport's defaults
    inverse = np.where(metres > 0, a / np.maximum(metres, 0.1) + b, 0).astype(np.uint16)
    assert np.allclose(
        compressed("32FC1; compressedDepth", struct.pack("<iff", 0, a, b), inverse), metres, 1e-3
    )
    for bad in (M.image(0, PIXELS), M.compressed(0, "16UC1; compressedDepth rvl", bytes(40))):
        with pytest.raises(FrameError):
            depth_from(bad)()


def some_features():
    random = np.random.default_rng(0)
    pixels, angles, points = (
        random.uniform(1, 99, shape).astype(np.float32) for shape in ((5, 2), 5, (5, 3))
    )
    descriptors = random.integers(0, 256, (5, 32), np.uint8)
    return Features(pixels, angles, np.arange(5, dtype=np.uint8), descriptors, points, np.arange(-1, 4))


@pytest.mark.parametrize("order", "<>")
def test_features_survive_a_cloud(order):
    read = features_from(M.cloud(0, some_features(), order)).checked()
    for name, column in vars(some_features()).items():
        assert np.array_equal(getattr(read, name), column)
    assert read[np.array([1, 3])].landmarks.tolist() == [0, 2]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.sampled_from(["width", "height", "point_step", "row_step", "offset", "datatype", "count"]),
    st.integers(0, 8),
    st.integers(0, 70) | st.integers(0, 2**32 - 1),
)
def test_a_damaged_cloud_is_read_or_refused(name, field, value):
    cloud = M.cloud(0, some_features())
    setattr(cloud if hasattr(cloud, name) else cloud.fields[field], name, value)
    try:
        with np.errstate(all="ignore"):
            features = features_from(cloud).checked()
    except FrameError:
        return
    assert 0 < len(features) <= cloud.data.size // 32


@pytest.mark.parametrize("kind", [np.int64, np.uint64])
def test_landmark_ids_of_64_bits_stay_distinct(kind):
    given = replace(some_features(), landmarks=np.array([-1, 0, 2**60, 2**60 + 1, 2**63 - 1]))
    wide = replace(given, pixels=given.pixels.astype(float), angles=given.angles.astype(float))
    read = features_from(M.cloud(0, wide, ids=kind)).checked()
    assert np.array_equal(read.landmarks, given.landmarks)
    assert np.array_equal(read.pixels, given.pixels)


def test_exif_turns_a_file_and_not_a_message(tmp_path):
    jpeg = cv2.imencode(".jpg", np.zeros((48, 64), np.uint8))[1].tobytes()
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, 6, 0)
    turned = jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + jpeg[2:]
    (tmp_path / "1.jpg").write_bytes(turned)
    assert [frame.image().shape for frame in open_input(tmp_path)] == [(64, 48)]
    message = M.compressed(0, "jpeg", turned)
    assert frame_from(message).image().shape == (48, 64)
    assert [f.image().shape for f in open_input(M.write_bag(tmp_path / "bag", [("/i", message)]))] == [
        (48, 64)
    ]


def zstd_message(image, compress):
    header = struct.pack("<II?II", image.height, image.width, False, image.step, len(image.encoding))
    return M.compressed(0, "zstd", header + image.encoding.encode() + compress(image.data.tobytes()))


@pytest.mark.parametrize("compress", [zstd().compress, gzip.compress, zlib.compress])
def test_zstd_images_and_depth(compress):
    pixels = np.random.default_rng(0).integers(0, 256, (480, 640), np.uint8)
    message = zstd_message(M.image(0, pixels), compress)
    assert np.array_equal(frame_from(message).image(), pixels)
    assert np.array_equal(
        depth_from(zstd_message(M.image(0, pixels.astype("u2") * 9), compress))(), pixels * 9.0
    )
    for length in (3, 20, 40, len(message.data) // 2):
        with pytest.raises(FrameError):
            frame_from(replace(message, data=message.data[:length])).image()


def rvl(depth):
    numbers, last, pixels = [], 0, depth.ravel().tolist()
    while pixels:
        zeros = next((i for i, value in enumerate(pixels) if value), len(pixels))
        run = pixels[zeros : [*pixels, 0].index(0, zeros)]
        numbers += [zeros, len(run)]
        for value in run:
            numbers.append(2 * (value - last) if value >= last else 2 * (last - value) - 1)
            last = value
        pixels = pixels[zeros + len(run) :]
    nibbles = ""
    for digits in (f"{number:o}"[::-1] for number in numbers):
        nibbles += "".join(f"{int(digit) + 8:x}" for digit in digits[:-1]) + digits[-1]
    words = [int(nibbles[i : i + 8].ljust(8, "0"), 16) for i in range(0, len(nibbles), 8)]
    return bytes(12) + np.array([*depth.shape[::-1], *words], "<u4").tobytes()


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.just(0) | st.integers(0, 65535), min_size=12, max_size=12), st.binary(max_size=40))
def test_rvl_depth_is_read_and_noise_is_read_or_refused(values, noise):
    depth = np.array(values, np.uint16).reshape(3, 4)
    assert np.array_equal(depth_from(M.compressed(0, "16UC1; compressedDepth rvl", rvl(depth)))(), depth)
    with suppress(FrameError):
        assert depth_from(M.compressed(0, "16UC1; compressedDepth rvl", rvl(depth)[:20] + noise))().shape == (
            3,
            4,
        )


def test_a_video_transport_is_named():
    with pytest.raises(FrameError, match="the transport 'h264' is not supported"):
        frame_from(M.compressed(0, "h264", b"\0\0\0\1gB")).image()
