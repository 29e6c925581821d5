import shutil
import sqlite3
import struct
from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import PERIOD_NS, START_NS, contents, encoded, grey, picture, write_bag

from dbow_loop.errors import FrameError, InputError
from dbow_loop.replay import open_input

IMAGES = [picture(seed) for seed in range(24)]
EXPECTED = [(START_NS + index * PERIOD_NS, grey(image).tobytes()) for index, image in enumerate(IMAGES)]
KINDS = [
    *[("db3", mode) for mode in (None, "FILE", "MESSAGE")],
    *[("mcap", mode) for mode in (None, "FILE", "MESSAGE", "STORAGE")],
    *[("ros1", mode) for mode in (None, "BZ2", "LZ4")],
]


def bag_file(folder, storage="db3", compression=None, images=IMAGES, **more):
    """Write a bag and return its one file."""
    path = folder / ("run.bag" if storage == "ros1" else "run")
    write_bag(path, {"/image": images}, storage, compression, **more)
    return path if storage == "ros1" else next(path.glob("run*"))


@pytest.mark.parametrize(("storage", "compression"), KINDS)
def test_a_bag_as_a_file_a_folder_or_without_metadata(tmp_path, storage, compression):
    file = bag_file(tmp_path, storage, compression)
    odd = shutil.copytree(file.parent, tmp_path.with_name(f"{tmp_path.name} größe #1?%20"))
    (odd / "metadata.yaml").unlink(missing_ok=True)
    for path in (file, file.parent, odd):
        recording = open_input(path)
        assert (len(recording), contents(recording), recording.warnings) == (24, EXPECTED, [])
        assert {frame.camera for frame in recording} == {"eye"}


def test_compressed_images_keep_their_bytes(tmp_path):
    files = [encoded(image) for image in IMAGES]
    recording = open_input(bag_file(tmp_path, images=files))
    assert [bytes(record.load().data) for record in list(recording.records())] == files
    assert contents(recording) == EXPECTED


@pytest.mark.parametrize("storage", ["db3", "mcap", "ros1"])
def test_split_bags_are_read_in_order(tmp_path, storage):
    (tmp_path / "split").mkdir()
    for part in range(12):
        (tmp_path / str(part)).mkdir()
        file = bag_file(tmp_path / str(part), storage, images=IMAGES[2 * part :][:2], first=2 * part)
        file.rename(tmp_path / "split" / f"run_{part}{file.suffix}")
    assert contents(open_input(tmp_path / "split")) == EXPECTED


def test_a_folder_of_unrelated_bags_is_refused(tmp_path):
    shutil.copy(bag_file(tmp_path, "ros1"), tmp_path / "run.orig.bag")
    with pytest.raises(InputError, match=r"run\.bag, run\.orig\.bag"):
        open_input(tmp_path)


def test_a_folder_with_a_bag_and_images(tmp_path):
    bag_file(tmp_path, "ros1")
    (tmp_path / "1.png").write_bytes(encoded(IMAGES[0]))
    assert contents(open_input(tmp_path)) == EXPECTED
    (tmp_path / "2.png").write_bytes(encoded(IMAGES[1]))
    with pytest.raises(InputError, match="both images and the bag"):
        open_input(tmp_path)


def test_a_wrong_checksum_is_reported(tmp_path):
    file = bag_file(tmp_path, "mcap")
    content = bytearray(file.read_bytes())
    content[content.find(struct.pack("<QQ", 1000, 1023)) + 24] ^= 1  # after the chunk's times and size
    file.write_bytes(content)
    recording = open_input(file)
    assert contents(recording) == EXPECTED
    assert "damaged" in recording.warnings[0]


def test_a_missing_part_and_an_empty_last_part_are_reported(tmp_path):
    file = bag_file(tmp_path, "mcap")
    file.rename(file.with_name("run_0.mcap"))
    file.with_name("run_2.mcap").touch()
    file.with_name("metadata.yaml").write_text(
        "rosbag2_bagfile_information: {relative_file_paths: [run_0.mcap, run_1.mcap, run_2.mcap]}"
    )
    recording = open_input(file.parent)
    assert contents(recording) == EXPECTED
    assert "run_2.mcap is empty" in recording.warnings[0]
    assert "run_1.mcap" in recording.warnings[1]


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 {k: 0}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60)),
        "[" * 10**6,
        "recorded: 2024-13-45",
        "rosbag2_bagfile_information: {relative_file_paths: [a, '', [b], ..]}",
    ],
    ids=["aliases", "nesting", "date", "names"],
)
def test_unusable_metadata_is_ignored(tmp_path, text):
    file = bag_file(tmp_path)
    file.with_name("metadata.yaml").write_text(text)
    recording = open_input(file.parent)
    assert (contents(recording), recording.warnings) == (EXPECTED, [])


@pytest.mark.parametrize("encoding", [None, "unknown", "ros2msg"])
def test_definitions_and_custom_types_do_not_matter(tmp_path, encoding):
    file = bag_file(tmp_path)
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("INSERT INTO topics VALUES (9, '/own', 'own_msgs/msg/Own', 'cdr', '', '')")
        db.execute("INSERT INTO messages VALUES (99, 9, 1005, x'0001')")
        if encoding:
            db.execute(
                "INSERT INTO message_definitions VALUES (9, 'own_msgs/msg/Own', ?, '?!', '')", [encoding]
            )
        else:  # as Humble writes it
            db.execute("DROP TABLE message_definitions")
            db.execute("UPDATE schema SET schema_version = 3")
    recording = open_input(file)
    assert (contents(recording), recording.warnings) == (EXPECTED, [])


@pytest.mark.parametrize(("storage", "compression"), KINDS)
def test_a_cut_bag_gives_its_start_and_says_so(tmp_path, storage, compression):
    images = [picture(seed, (160, 120)) for seed in range(24)]
    file = bag_file(tmp_path, storage, compression, images)
    whole = contents(open_input(file))
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    recording = open_input(file)
    read = contents(recording)
    assert 12 <= len(read) == len(recording) < 24
    assert read == whole[: len(read)]
    assert "cut short" in recording.warnings[0]


def test_a_ros1_bag_that_was_never_closed(tmp_path):
    content = bytearray(bag_file(tmp_path, "ros1", images=IMAGES[:2]).read_bytes())
    index_position = content.find(b"index_pos=") + 10
    content[index_position : index_position + 8] = bytes(8)
    chunk_size = 4117 + 4 + int.from_bytes(content[4117:4121], "little")  # after the padded file header
    end = chunk_size + 4 + int.from_bytes(content[chunk_size : chunk_size + 4], "little")
    content[chunk_size : chunk_size + 4] = bytes(4)
    (tmp_path / "run.bag.active").write_bytes(content[:end])
    recording = open_input(tmp_path / "run.bag.active")
    assert contents(recording) == EXPECTED[:2]
    assert "cut short" in recording.warnings[0]


def test_messages_in_the_write_ahead_log_are_read(tmp_path):
    file = bag_file(tmp_path)
    with closing(sqlite3.connect(file)) as db:
        rows = db.execute("SELECT * FROM messages WHERE id > 10").fetchall()
        with db:
            db.execute("DELETE FROM messages WHERE id > 10")
        db.execute("PRAGMA journal_mode = WAL")
        with db:
            db.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        crashed = shutil.copytree(file.parent, tmp_path / "crashed")
    before = (crashed / file.name).read_bytes()
    assert contents(open_input(crashed)) == EXPECTED
    assert (crashed / file.name).read_bytes() == before


def test_a_damaged_chunk_costs_that_chunk_only(tmp_path):
    file = bag_file(tmp_path, "ros1", "BZ2")
    content = bytearray(file.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 8] = bytes(8)
    file.write_bytes(content)
    recording = open_input(file)
    read = contents(recording)
    assert read == [frame for frame in EXPECTED if frame in read]
    assert (len(read), read[-1]) == (20, EXPECTED[-1])
    assert "only 20 of 24" in recording.warnings[-1]


@pytest.mark.parametrize("broken", [0, 1])
def test_a_broken_message_costs_that_frame_only(tmp_path, broken):
    images = IMAGES[:3]
    images[broken] = "junk"
    frames = list(open_input(bag_file(tmp_path, images=images)))
    with pytest.raises(FrameError, match="damaged"):
        frames[broken].image()
    assert contents(frames[2:]) == EXPECTED[2:3]
    assert frames[0].stamp_ns < frames[1].stamp_ns < frames[2].stamp_ns


def test_topics_are_listed_unless_there_is_one(tmp_path):
    path = write_bag(tmp_path / "run", {"/left": IMAGES[:2], "/right": IMAGES[:3], "/silent": []})
    for topic in (None, "/silent", "/middle"):
        with pytest.raises(InputError, match=r"--topic: /left \(2 Image\), /right \(3 Image\)$"):
            open_input(path, topic)
    assert contents(open_input(path, "right")) == EXPECTED[:3]


def test_a_rate_replaces_the_stamps(tmp_path):
    recording = open_input(bag_file(tmp_path, images=IMAGES[:3], period_ns=0), rate=4)
    assert [frame.stamp_ns for frame in recording] == [0, 250_000_000, 500_000_000]


@pytest.mark.parametrize("name", ["a.bag", "a.db3", "a.mcap", "a.db3.zstd"])
@pytest.mark.parametrize("content", [b"", b"version https://git-lfs"])
def test_files_that_are_no_bag(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        open_input(tmp_path / name)


@pytest.mark.parametrize("storage", ["db3", "mcap", "ros1"])
def test_any_damage_gives_frames_or_an_input_error(tmp_path, storage):
    file = bag_file(tmp_path, storage, images=[picture(seed, (4, 4)) for seed in range(20)])
    whole = file.read_bytes()

    @settings(max_examples=100, derandomize=True, deadline=None)
    @given(st.integers(0, len(whole) - 1), st.binary(min_size=1, max_size=8), st.booleans())
    def check(position, noise, cut):
        file.write_bytes(whole[:position] + noise + (b"" if cut else whole[position + len(noise) :]))
        with suppress(InputError):
            recording = open_input(file)
            assert len(list(recording)) == len(recording) or recording.warnings

    check()


def test_bags_of_real_recorders(shared_data):
    bags = shared_data / "files/bags"
    (frame,) = open_input(bags / "ros1_one_compressed_image.bag")
    assert (frame.stamp_ns, frame.camera, frame.image().shape) == (
        1491682360314066469,
        "raspicam",
        (960, 1280),
    )
    assert [frame.image().shape for frame in open_input(bags / "ros2_three_tiny_images")] == [(2, 2)] * 3
    with pytest.raises(InputError, match=r"no images.*/odom \(2639 Odometry\)"):
        open_input(bags / "ros2_no_images.mcap")
