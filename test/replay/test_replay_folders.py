from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import contents, encoded, grey, picture

from dbow_loop.errors import FrameError, InputError
from dbow_loop.replay import open_input
from dbow_loop.replay.stamps import format_stamp, read_stamped_rows

SECOND = 10**9
STAMPS = [1403715273262142976, 1403715273312143104, 1403715274000000000]
SECONDS = [format_stamp(stamp) for stamp in STAMPS]
TUM = "# timestamp filename\n" + "".join(f"{stamp} rgb/{index}.png\n" for index, stamp in enumerate(SECONDS))
EUROC = "#timestamp [ns],filename\n" + "".join(f"{stamp},{index}.png\n" for index, stamp in enumerate(STAMPS))
KITTI = "0.000000e+00\n1.037359e-01\n2.073381e-01\n"
RAW = "2014-06-25 16:54:33.262142976\n2014-06-25 16:54:33.312143104\n2014-06-25 16:54:34.000000000\n"
LAYOUTS = {  # the table, its text, the images' folder and the stamps
    "tum": ("rgb.txt", TUM, "rgb", STAMPS),
    "euroc": ("mav0/cam0/data.csv", EUROC, "mav0/cam0/data", STAMPS),
    "kitti": ("times.txt", KITTI, "image_0", [0, 103_735_900, 207_338_100]),
    "raw": ("image_00/timestamps.txt", RAW, "image_00/data", STAMPS),
}
quick = settings(max_examples=200, derandomize=True, deadline=None)


def write_images(folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    for seed, name in enumerate(names):
        (folder / name).write_bytes(encoded(picture(seed)))
    return folder


def expected(stamps):
    return [(stamp, grey(picture(seed)).tobytes()) for seed, stamp in enumerate(stamps)]


def data_set(root, layout, edit=str):
    table, text, folder, _ = LAYOUTS[layout]
    write_images(root / folder, ["0.png", "1.png", "2.png"])
    (root / table).write_bytes(edit(text).encode())
    return root


@pytest.mark.parametrize(
    "names",
    [
        ["1.png", "2.PNG", "10.Jpeg"],
        ["frame9.png", "Frame10.png", "frame100.png"],
        ["a.png", "B.png", "图.png"],
        ["1.1.png", "1.9.png", "1.10.png"],
        ["20240101120000.png", "20240101120005.png", "20240101120100.png"],
    ],
)
@pytest.mark.parametrize("inside", [".", "images"])
def test_images_come_in_natural_order_one_a_second(tmp_path, names, inside):
    folder = write_images(tmp_path / "größe [1]" / inside, names)
    for stray in ("._1.png", "Thumbs.db", "notes.txt"):
        (folder / stray).write_text("stray")
    write_images(tmp_path / "größe [1]/truth", ["pairs.png"])
    recording = open_input(tmp_path / "größe [1]")
    assert (len(recording), contents(recording)) == (3, expected([0, SECOND, 2 * SECOND]))
    assert contents(open_input(folder, rate=10)) == expected([0, SECOND // 10, SECOND // 5])


@pytest.mark.parametrize(
    ("stems", "stamps"),
    [
        (SECONDS, STAMPS),
        ([f"left_{stamp}" for stamp in STAMPS], STAMPS),
        (["9.125", "9.5", "10"], [9_125_000_000, 9_500_000_000, 10 * SECOND]),
        (["1403715273262", "1403715273312"], [1403715273262 * 10**6, 1403715273312 * 10**6]),
    ],
)
def test_names_that_are_stamps(tmp_path, stems, stamps):
    assert contents(open_input(write_images(tmp_path, [f"{stem}.png" for stem in stems]))) == expected(stamps)


def test_a_stray_image_is_left_out_and_named(tmp_path):
    recording = open_input(write_images(tmp_path, [*(f"f{n}.png" for n in range(5)), "a mask.png"]))
    assert contents(recording) == expected(range(0, 5 * SECOND, SECOND))
    assert "a mask.png" in recording.warnings[0]


def test_interleaved_streams_are_refused(tmp_path):
    write_images(tmp_path, [f"frame-{n}.{kind}.png" for n in range(3) for kind in ("color", "depth")])
    with pytest.raises(InputError, match=r"frame-0\.color\.png and frame-0\.depth\.png"):
        open_input(tmp_path)


def test_a_broken_file_costs_that_frame_only(tmp_path):
    write_images(tmp_path, ["0.png", "1.png", "2.png"])
    (tmp_path / "1.png").write_bytes(b"")
    first, broken, last = open_input(tmp_path)
    assert contents([first, last]) == expected([0, SECOND, 2 * SECOND])[::2]
    with pytest.raises(FrameError):
        broken.image()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "edit",
    [
        str,
        lambda text: text.replace(".png", ".png,0.02"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "My run\ntime name\n" + text.replace("\n", " \n\n") + ",,\n# end",
        lambda text: text.replace(",", ";").replace(" ", "\t").replace("/", "\\"),
        lambda text: "\n".join('"' + line.replace(",", '","') + '"' for line in text.splitlines()),
    ],
)
def test_data_sets_as_people_save_them(tmp_path, layout, edit):
    assert contents(open_input(data_set(tmp_path, layout, edit))) == expected(LAYOUTS[layout][3])


@pytest.mark.parametrize("layout", ["tum", "euroc"])
def test_rows_may_be_unsorted_repeated_or_in_the_other_unit(tmp_path, layout):
    def edit(text):
        for pair in zip(SECONDS, map(str, STAMPS), strict=True):
            text = text.replace(*(pair if layout == "tum" else pair[::-1]))
        return "\n".join(text.splitlines()[::-1] * 2)

    assert contents(open_input(data_set(tmp_path, layout, edit))) == expected(STAMPS)


@pytest.mark.parametrize(
    ("layout", "old", "new", "message"),
    [
        ("kitti", ".", ",", "line 1: expected one number"),
        ("kitti", "2.07", "0.07", "line 3: the stamp is no later"),
        ("kitti", "2.073381e-01\n", "", "2 stamps, but .* 3 images"),
        ("kitti", "1.037359e-01", "nan", "line 2"),
        ("raw", "2014-06-25 16:54:34", "25/06/2014 16:54:34", "line 3: .* is no time"),
        ("raw", ".312143104", ".262142976", "line 2: the stamp is no later"),
        ("tum", "273.", "273,", "line 2: .*decimal comma"),
        ("tum", "rgb/", "gone/", "none of the images"),
        ("tum", SECONDS[0], "-1", "line 2: .* out of range"),
        ("euroc", str(STAMPS[0]), "1.40372E+18", "line 2: .*spreadsheet"),
        ("euroc", str(STAMPS[0]), "n/a", "line 2"),
        ("euroc", str(STAMPS[1]), "#REF!", "line 3"),
        ("euroc", ",1.png", "", "line 3"),
    ],
)
def test_ambiguous_tables_name_the_line(tmp_path, layout, old, new, message):
    with pytest.raises(InputError, match=message):
        open_input(data_set(tmp_path, layout, lambda text: text.replace(old, new)))


@pytest.mark.parametrize(("drive", "auxiliaries"), [("1_sync", ["calibration", "stereo"]), ("1_extract", [])])
def test_only_a_rectified_raw_drive_takes_its_calibration(tmp_path, drive, auxiliaries):
    root = data_set(tmp_path / drive, "raw")
    write_images(root / "image_01/data", ["0.png", "1.png", "2.png"])
    (tmp_path / "calib_cam_to_cam.txt").write_text(
        "calib_time: 09-Jan-2012 13:57:47\n"
        "P_rect_00: 70 0 32 0 0 70 24 0 0 0 1 0\nP_rect_01: 70 0 32 -35 0 70 24 0 0 0 1 0\n"
    )
    for path in (root, root / "image_00"):
        recording = open_input(path)
        assert (recording.auxiliaries, recording.warnings) == (auxiliaries, [])
        assert contents(recording) == expected(STAMPS)


def test_a_missing_kitti_image_shifts_no_stamp(tmp_path):
    (data_set(tmp_path, "kitti") / "image_0/1.png").unlink()
    recording = open_input(tmp_path)
    assert contents(recording) == expected(LAYOUTS["kitti"][3])[::2]
    assert "2 of the 3" in recording.warnings[0]


def test_a_camera_is_chosen_by_name_or_by_folder(tmp_path):
    data_set(tmp_path, "euroc")
    write_images(tmp_path / "mav0/cam1/data", ["7.png"])
    (tmp_path / "mav0/cam1/data.csv").write_text("5,7.png")
    assert contents(open_input(tmp_path / "mav0")) == expected(STAMPS)
    assert (
        contents(open_input(tmp_path, "cam1"))
        == contents(open_input(tmp_path / "mav0/cam1"))
        == expected([5])
    )
    with pytest.raises(InputError, match="cam0, cam1"):
        open_input(tmp_path, "cam2")


def test_what_is_no_input(tmp_path):
    (tmp_path / "notes.txt").touch()
    for path, message in [
        (tmp_path, "not a bag"),
        (tmp_path / "notes.txt", "not a bag"),
        ("gone", "not exist"),
    ]:
        with pytest.raises(InputError, match=message):
            open_input(path)
    for rate in (0, -1, float("nan"), float("inf")):
        with pytest.raises(InputError, match="rate"):
            open_input(tmp_path, rate=rate)


@quick
@given(st.lists(st.integers(0, 2**31 * SECOND), min_size=1, max_size=5))
def test_stamps_keep_every_nanosecond(tmp_path_factory, stamps):
    path = tmp_path_factory.getbasetemp() / "stamps.txt"
    path.write_text("\n".join(map(format_stamp, stamps)))
    assert [row.stamp_ns for row in read_stamped_rows(path, SECOND)] == stamps


@quick
@given(st.sampled_from(list(LAYOUTS)), st.integers(0, 100), st.text('09e-.,;"# \n\0x٣', max_size=4))
def test_any_edit_opens_or_is_an_input_error(tmp_path_factory, layout, position, noise):
    root = tmp_path_factory.getbasetemp() / f"edited_{layout}"
    with suppress(InputError):
        recording = open_input(
            data_set(root, layout, lambda text: text[:position] + noise + text[position + 1 :])
        )
        stamps = [frame.stamp_ns for frame in recording]
        assert stamps == sorted(set(stamps))


def write_video(path, codec):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), 20, (160, 120))
    for seed in range(30):
        writer.write(picture(seed, (160, 120)))
    writer.release()
    return path


@pytest.mark.parametrize(("suffix", "codec"), [(".avi", "MJPG"), (".mp4", "mp4v"), (".mkv", "mp4v")])
def test_videos(tmp_path, suffix, codec):
    path = write_video(tmp_path / f"clip{suffix}", codec).rename(tmp_path / f"größe 10:30{suffix.upper()}")
    recording = open_input(path)
    frames = list(recording)
    assert (len(recording), recording.warnings) == (30, [])
    assert [frame.stamp_ns for frame in frames] == [index * SECOND // 20 for index in range(30)]
    for seed, frame in enumerate(frames):
        assert np.abs(frame.image().astype(int) - grey(picture(seed, (160, 120)))).mean() < 5


def test_a_cut_video_gives_its_start_and_says_so(tmp_path):
    path = write_video(tmp_path / "clip.avi", "MJPG")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    recording = open_input(path)
    assert 10 < len(list(recording)) < 20
    assert "cut short" in recording.warnings[0]
    path.write_bytes(b"junk")
    with pytest.raises(InputError, match="no frame"):
        open_input(path)


def test_the_public_sequences(shared_data):
    lengths = {"kitti00": 567, "euroc": 100, "kitchen": 200, "hallway": 84}
    assert {name: len(open_input(shared_data / "sequences" / name)) for name in lengths} == lengths
