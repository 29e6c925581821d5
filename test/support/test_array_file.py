import io
import zipfile

import numpy as np
import pytest

from dbow_loop.errors import InputError
from dbow_loop.support.array_file import read_arrays, replacing, write_arrays

ARRAYS = {"table": np.arange(6.0).reshape(2, 3).T, "number": np.int32(7)}
LAYOUT = {"table": (np.float64, 2), "number": (np.int32, 0)}


@pytest.fixture
def path(tmp_path):
    write_arrays(tmp_path / "model", "sample", 1, ARRAYS)
    return tmp_path / "model"


def test_arrays_read_back_and_numpy_reads_them_too(path):
    arrays = read_arrays(path, "sample", 1, LAYOUT)
    assert arrays["table"].tolist() == ARRAYS["table"].tolist() and arrays["number"] == 7
    with np.load(path) as archive:
        assert archive["number"] == 7


@pytest.mark.parametrize(
    ("kind", "version", "layout", "cause"),
    [
        ("other", 1, LAYOUT, "holds no other"),
        ("sample", 2, LAYOUT, "version 2"),
        ("sample", 1, {"table": (np.float32, 2)}, "table"),
        ("sample", 1, {"table": (np.float64, 1)}, "table"),
        ("sample", 1, {"absent": (np.float64, 1)}, "absent"),
    ],
)
def test_a_mismatch_is_named(path, kind, version, layout, cause):
    with pytest.raises(InputError, match=cause):
        read_arrays(path, kind, version, layout)


def test_no_changed_byte_changes_the_result(path):
    good = path.read_bytes()
    for at in range(len(good)):
        path.write_bytes(good[:at] + bytes([good[at] ^ 0x11]) + good[at + 1 :])
        try:
            assert read_arrays(path, "sample", 1, LAYOUT)["table"].tolist() == ARRAYS["table"].tolist()
        except InputError as error:
            assert "\n" not in str(error)


def test_pickles_and_false_sizes_are_refused(path):
    pickled, huge = io.BytesIO(), io.BytesIO()
    np.save(pickled, np.array([{}]))
    np.lib.format.write_array_header_1_0(huge, {"descr": "<f8", "fortran_order": False, "shape": (10**10,)})
    for member in pickled, huge:
        write_arrays(path, "sample", 1, {})
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("table.npy", member.getvalue())
        with pytest.raises(InputError, match="damaged"):
            read_arrays(path, "sample", 1, LAYOUT)


def test_a_failed_write_keeps_the_old_file(path):
    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]
    with pytest.raises(InputError, match="cannot write"):
        write_arrays(path.parent / "missing" / "model", "sample", 1, ARRAYS)
