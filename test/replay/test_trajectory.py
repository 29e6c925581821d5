import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from dbow_loop.errors import InputError
from dbow_loop.replay.trajectory import Trajectory, poses_from, read_trajectory

STAMPS = 1_403_715_273_262_142_976 + 50_000_000 * np.arange(12)
VALUES = np.c_[np.random.default_rng(0).normal(size=(12, 3)), Rotation.random(12, random_state=0).as_quat()]
POSES = poses_from(VALUES)
W_FIRST = VALUES[:, [0, 1, 2, 6, 3, 4, 5]]


def lines(values=VALUES, separator=" ", stamps=None):
    stamps = [f"{stamp // 10**9}.{stamp % 10**9:09}" for stamp in STAMPS] if stamps is None else stamps
    return [
        separator.join([str(stamp), *map(repr, row.tolist())])
        for stamp, row in zip(stamps, values, strict=True)
    ]


def read(folder, rows, name="poses.txt"):
    (folder / name).write_bytes("\n".join(rows).encode())
    return read_trajectory(folder / name)


FORMS = {
    "tum": lines(),
    "commas": lines(separator=", "),
    "tabs and a header": ["time (s)\tx\ty\tz\tqx\tqy\tqz\tqw", *lines(separator="\t")],
    "comments, a BOM and CRLF": [f"{row}\r" for row in ["\ufeff# 2 laps", "", *lines(), "# end"]],
    "decimal commas": [row.replace(".", ",") for row in lines(separator=";")],
    "decimal commas and tabs": [row.replace(".", ",") for row in lines(separator="\t")],
    "remarks": [f"{row},checked" for row in lines()],
    "nanoseconds": lines(stamps=STAMPS),
    "unsorted and repeated": lines()[::-1] + lines()[:5],
    "a lost pose": [*lines(), "1403715274.5 nan nan nan nan nan nan nan", "1403715274.6 0 0 0 0 0 0 0"],
    "euroc": lines(np.c_[W_FIRST, np.zeros((12, 9))], ",", STAMPS),
    "vicon": [
        "#timestamp [ns], p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], "
        "q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []",
        *lines(W_FIRST, ",", STAMPS),
    ],
    "rostopic": [
        "%time,field.header.stamp,field.header.frame_id,"
        + ",".join(
            [*(f"field.pose.position.{a}" for a in "xyz"), *(f"field.pose.orientation.{a}" for a in "xyzw")]
        ),
        *lines(separator=",", stamps=[f"{stamp + 999},{stamp},map" for stamp in STAMPS]),
    ],
    "stamped matrices": lines(POSES[:, :3].reshape(-1, 12)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_trajectory(form, tmp_path):
    trajectory = read(tmp_path, FORMS[form])
    assert trajectory.stamps_ns.tolist() == STAMPS.tolist()
    np.testing.assert_allclose(trajectory.poses, POSES, atol=1e-12)


def test_kitti_has_no_stamps_and_a_simulator_starts_at_zero(tmp_path):
    kitti = read(tmp_path, [row.split(" ", 1)[1] for row in FORMS["stamped matrices"]])
    assert kitti.stamps_ns is None
    np.testing.assert_allclose(kitti.poses, POSES)
    since = STAMPS - STAMPS[0]
    for stamps in (since, since / 1e9):
        assert read(tmp_path, lines(stamps=stamps)).stamps_ns.tolist() == since.tolist()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (lines(W_FIRST, ",", STAMPS), "TUM's order or EuRoC's"),
        (lines(VALUES[:, :6]), "7 numbers"),
        (lines(VALUES * 2), "quaternion's length is 2"),
        (lines(stamps=["1.40372E+09"] * 6 + ["1.40373E+09"] * 6), "rounded"),
        ([*lines(), "1403715275 1 2"], "line 13: 3 values"),
        (lines(stamps=["n/a", *range(11)]), "line 1: 'n/a' is not a number"),
        (lines(np.ones((12, 12))), "not a pose's 3×4 matrix"),
        (["t x y z"], "no row of numbers"),
    ],
)
def test_what_is_unclear_is_named(rows, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, rows, "poses.csv")


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.integers(0, 11), st.integers(0, 150), st.text(",;\t \"'#%-.e019naif\0\r", max_size=5))
def test_damage_is_read_or_refused(tmp_path_factory, row, column, noise):
    rows = lines()
    rows[row] = rows[row][:column] + noise + rows[row][column + 1 :]
    try:
        trajectory = read(tmp_path_factory.getbasetemp(), rows)
    except InputError:
        return
    assert (np.diff(trajectory.stamps_ns) > 0).all()
    assert np.isfinite(trajectory.poses).all()
    assert len(trajectory.poses) >= 11


def test_poses_are_interpolated_but_not_over_gaps():
    seconds = np.array([0, 1, 2, 3, 4, 20, 21])

    def motion(times):
        return poses_from(
            np.c_[np.outer(times, [1, 2, 0]), Rotation.from_rotvec(np.outer(times, [0, 0, 1])).as_quat()]
        )

    asked = np.array([0, 2.25, 3.5, 4, 20.5, -1, 10, 22])
    poses = Trajectory(seconds * 10**9, motion(seconds)).at((asked * 1e9).astype(np.int64))
    np.testing.assert_allclose(poses[:5], motion(asked[:5]), atol=1e-9)
    assert np.isnan(poses[5:]).all()


def test_real_files(shared_data):
    tum, kitti = (
        read_trajectory(shared_data / "files/trajectories" / name)
        for name in ("tum_fr1_xyz.txt", "kitti_07.txt")
    )
    assert (len(tum.poses), tum.stamps_ns[0]) == (3000, 1305031098_665900000)
    assert (len(kitti.poses), kitti.stamps_ns) == (1101, None)


@pytest.mark.parametrize("filler", [" ", "\t", "(", "1", "1.", "1 ", '"1', "#A", ", "])
@pytest.mark.parametrize("form", ["a{}b", "a{}b\n" + "1 " * 7, '"{}",x', "1 2 3 4 5 6 7 {}x\n1"])
def test_a_huge_line_is_refused(tmp_path, filler, form):
    """A pattern that backtracks would take hours here."""
    with pytest.raises(InputError):
        read(tmp_path, [form.format(filler * 150_000)])


def test_euroc_is_told_by_content(tmp_path):
    header = "#timestamp [ns],p_RS_R_x [m],p_RS_R_y [m],p_RS_R_z [m],q_RS_w [],q_RS_x [],q_RS_y [],q_RS_z []"
    assert read(tmp_path, FORMS["euroc"]).euroc
    assert read(tmp_path, [header, *lines(W_FIRST, ",", STAMPS)]).euroc
    assert read(tmp_path, ["t,x,y,z,qx,qy,qz,qw,bwx", *lines(np.c_[VALUES, np.zeros(12)], ",")]).euroc
    assert not read(tmp_path, ["t,x,y,z,qw,qx,qy,qz", *lines(W_FIRST, ",", STAMPS)]).euroc
