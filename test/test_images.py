import struct
from array import array
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import encoded, grey, picture

from dbow_loop.errors import FrameError
from dbow_loop.images import decode_compressed, decode_raw, read_image, to_grey

BGR = picture(0, (160, 120))
GREY = grey(BGR)
CHROMA = np.full_like(GREY, 77)
PLAIN = {
    "mono8": GREY,
    "8UC1": GREY,
    "bgr8": BGR,
    "8UC3": BGR,
    "rgb8": BGR[..., ::-1],
    "bgra8": np.dstack([BGR, CHROMA]),
    "rgba8": np.dstack([BGR[..., ::-1], CHROMA]),
    "yuv422": np.dstack([CHROMA, GREY]),
    "uyvy": np.dstack([CHROMA, GREY]),
    "yuv422_yuy2": np.dstack([GREY, CHROMA]),
    "yuyv": np.dstack([GREY, CHROMA]),
}
quick = settings(max_examples=200, derandomize=True, deadline=None)


def decode(pixels, encoding, padding=0, height=None):
    rows = np.frombuffer(pixels.tobytes(), np.uint8).reshape(len(pixels), -1)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    size = pixels.shape[1], height or len(pixels)
    return decode_raw(array("B", rows.tobytes()), *size, rows.shape[1], encoding, pixels.dtype == ">u2")


def difference(a, b):
    return np.abs(a.astype(int) - b).mean()


@pytest.mark.parametrize("padding", [0, 1, 32])
@pytest.mark.parametrize("encoding", PLAIN)
def test_8_bit_encodings_give_the_same_picture(encoding, padding):
    assert np.array_equal(decode(PLAIN[encoding], encoding, padding), GREY)


@pytest.mark.parametrize("encoding", ["nv12", "NV21"])
def test_planar_yuv_gives_its_luma(encoding):
    planes = np.vstack([GREY, CHROMA[:60]])
    assert np.array_equal(decode(planes, encoding, 0, 120), GREY)
    assert np.array_equal(decode(planes, encoding, 96, 120), GREY)
    assert np.array_equal(decode_raw(planes.tobytes(), 160, 120, 240, encoding, False), GREY)


@pytest.mark.parametrize("order", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_orders(order):
    mosaic = np.empty_like(GREY)
    for cell, colour in enumerate(order):
        where = np.s_[cell // 2 :: 2, cell % 2 :: 2]
        mosaic[where] = BGR[..., "bgr".index(colour)][where]
    assert difference(decode(mosaic, f"bayer_{order}8"), GREY) < 1.5
    deep = decode(mosaic.astype(">u2") * np.uint16(16), f"bayer_{order}16")
    assert difference(deep, to_grey(GREY.astype(np.uint16) * 16)) < 2


@pytest.mark.parametrize("order", ["<u2", ">u2"])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_every_bit_depth_is_well_exposed(bits, order):
    pixels = (GREY.astype(np.uint16) << (bits - 8)).astype(order)
    result = decode(pixels, "mono16", padding=3)
    assert (result.min(), result.max()) == (0, 255)
    assert np.corrcoef(result.ravel(), GREY.ravel())[0, 1] > 0.999
    assert np.array_equal(result, decode(pixels, "16UC1"))
    assert np.array_equal(result, to_grey(pixels))
    assert np.array_equal(result, decode_compressed(encoded(pixels.astype(np.uint16))))


def test_exposure_survives_hot_pixels_a_power_of_two_and_an_offset():
    scene = GREY / GREY.max()
    reference = to_grey((scene * 1020).astype(np.uint16))
    brighter = (scene * 1100).astype(np.uint16)
    brighter[::40, ::40] = 65535
    assert difference(to_grey(brighter), reference) < 1.5
    assert difference(to_grey((7000 + scene * 600).astype(np.uint16)), reference) < 1.5


def test_a_covered_lens_stays_dark():
    assert to_grey(np.random.default_rng(0).integers(60, 66, (120, 160), np.uint16)).max() <= 6


def test_raw_pixels_do_not_alias_the_message():
    data = bytearray(GREY.tobytes())
    result = decode_raw(data, 160, 120, 0, "mono8", False)
    data[:] = bytes(len(data))
    assert np.array_equal(result, GREY)


@pytest.mark.parametrize(
    ("data", "width", "height", "step", "encoding", "message"),
    [
        (GREY.tobytes()[:-1], 160, 120, 160, "mono8", "needs 19200 bytes"),
        (GREY.tobytes(), 160, 120, 160, "rgb8", "step of 160"),
        (GREY.tobytes(), 160, 120, 480, "rgb8", "needs 57600"),
        (GREY.tobytes(), 160, 120, 160, "nv12", "needs 28800"),
        (BGR.tobytes(), 160, 120, 480, "mono8", "step of 480"),
        (BGR.tobytes(), 160, 120, 160, "mono8", "has 57600"),
        (PLAIN["bgra8"].tobytes(), 160, 120, 640, "mono16", "step of 640"),
        (GREY.tobytes(), 40, 120, 160, "32FC1", "32FC1"),
        (b"", 0, 0, 0, "mono8", "empty"),
        (b"", 9000, 9000, 9000, "mono8", "limit"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_truncated_and_mislabelled_messages(data, width, height, step, encoding, message):
    with pytest.raises(FrameError, match=message):
        decode_raw(data, width, height, step, encoding, False)


@pytest.mark.parametrize("bad", [None, GREY / 255, GREY[0], GREY[:0], BGR[..., :2], GREY.astype(np.int16)])
def test_arrays_that_are_no_image(bad):
    with pytest.raises(FrameError):
        to_grey(bad)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".ppm", ".tif", ".webp"])
def test_a_file_its_bytes_and_its_decoded_pixels_agree(tmp_path, suffix):
    content = encoded(BGR, suffix)
    path = tmp_path / f"größe 图{suffix}"
    path.write_bytes(content)
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
    assert np.array_equal(read_image(path), decode_compressed(array("B", content)))
    assert np.array_equal(read_image(path), decode(pixels, "bgr8"))
    for length in (0, 1, 3, 20, 200, len(content) // 2, len(content) - 30):
        with pytest.raises(FrameError):
            decode_compressed(content[:length])


def test_a_jpeg_may_have_a_thumbnail_and_padding():
    plain, thumbnail = encoded(BGR, ".jpg"), encoded(BGR[:8, :8], ".jpg")
    content = plain[:2] + b"\xff\xe5" + struct.pack(">H", len(thumbnail) + 2) + thumbnail + plain[2:]
    assert np.array_equal(decode_compressed(content + bytes(999)), decode_compressed(plain))
    with pytest.raises(FrameError, match="cut short"):
        decode_compressed(content[:-500] + bytes(999))


def test_a_jpeg_that_lost_data_before_its_end_marker_is_told_from_a_grey_floor():
    content = encoded(BGR, ".jpg")
    for length in range(800, len(content) - 200, 37):
        with pytest.raises(FrameError):
            decode_compressed(content[:length] + content[-2:])
    floor = BGR.copy()
    floor[64:] = 128
    assert difference(decode_compressed(encoded(floor, ".jpg")), grey(floor)) < 1


def test_an_oversized_header_is_refused_before_decoding():
    jpeg, png = bytearray(encoded(BGR, ".jpg")), bytearray(encoded(BGR))
    struct.pack_into(">HH", jpeg, jpeg.find(b"\xff\xc0") + 5, 30000, 30000)
    struct.pack_into(">II", png, 16, 30000, 30000)
    for content in (jpeg, png):
        with pytest.raises(FrameError, match="30000x30000 is over the limit"):
            decode_compressed(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FrameError, match=r"gone\.png"):
        read_image(tmp_path / "gone.png")


@quick
@given(
    st.sampled_from([*PLAIN, "nv12", "mono16", "rgb16", "bayer_rggb8", "bayer_gbrg16"]),
    *[st.integers(0, 6)] * 2,
    st.sampled_from([1, 2, 3, 6]),
    st.integers(0, 2),
    st.booleans(),
)
def test_any_message_decodes_or_is_a_frame_error(encoding, width, height, pixel, padding, big):
    step = width * pixel + padding
    with suppress(FrameError):
        result = decode_raw(bytes(step * height), width, height, step, encoding, big)
        assert (result.shape, result.dtype) == ((height, width), np.uint8)


@quick
@given(st.sampled_from([".jpg", ".png"]), st.integers(0, 700), st.binary(min_size=1, max_size=3))
def test_any_damage_decodes_or_is_a_frame_error(suffix, position, noise):
    content = encoded(BGR[:32, :32], suffix)
    with suppress(FrameError):
        result = decode_compressed(content[:position] + noise + content[position + 1 :])
        assert (result.ndim, result.dtype) == (2, np.uint8)
