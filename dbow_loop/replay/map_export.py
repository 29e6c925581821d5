"""A map's keyframes and loops as CSV, its pose graph as g2o, its trajectories and full images."""

from pathlib import Path

import numpy as np

from dbow_loop.errors import InputError, MissingLibraryError
from dbow_loop.graph.service import solve_map
from dbow_loop.map.store import Store, StoredLoop
from dbow_loop.replay import output
from dbow_loop.replay.details import as_text
from dbow_loop.replay.pose_graph import Reader, g2o_lines, loop_edges, odometry_edges
from dbow_loop.replay.stamps import format_stamp
from dbow_loop.result import KeyframeInfo
from dbow_loop.sensors import Sensors
from dbow_loop.support import rigid
from dbow_loop.support.array_file import replacing

KEYFRAMES, IMAGES = "keyframes.csv", "images"
GRAPHS = {"graph.g2o": Reader.GTSAM, "graph_for_g2o.g2o": Reader.G2O}
_ODOMETRY = tuple(f"odometry_{name}" for name in ("x", "y", "z", "qx", "qy", "qz", "qw"))
_KEYFRAME_COLUMNS = (
    "id",
    "session",
    "camera",
    "frame_id",
    "stamp",
    "index",
    "width",
    "height",
    "active",
    *_ODOMETRY,
)
_LOOP_COLUMNS = ("query_id", "match_id", *output.COLUMNS, "pose_frame")


def export_map(path: Path, folder: Path) -> list[str]:
    """Write the files, and return a line about each."""
    with Store.inspect(path) as store:
        sensors = {info: store.sensors(info.id) for info in store.keyframes()}
        loops, active = list(store.loops()), {entry.info.id for entry, _ in store.active()}
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, and the output needs a folder")
        trajectories, warnings = _trajectories(store, sensors)
        names = (KEYFRAMES, output.LOOPS, output.RETRACTED, *GRAPHS, *trajectories)
        if store.file.path in [(folder / name).resolve() for name in names]:
            raise InputError(f"exporting to {folder} would overwrite the map itself")
        folder.mkdir(parents=True, exist_ok=True)
        rows = (_keyframe_row(info, own, info.id in active) for info, own in sensors.items())
        output.write_table(folder / KEYFRAMES, _KEYFRAME_COLUMNS, rows)
        output.write_table(folder / output.LOOPS, _LOOP_COLUMNS, map(_loop_row, loops))
        retracted = list(store.loops(retracted=True))
        output.write_table(folder / output.RETRACTED, _LOOP_COLUMNS, map(_loop_row, retracted))
        odometry, metric = list(odometry_edges(sensors)), list(loop_edges(loops, sensors))
        report = [
            *store.file.notes,
            f"{folder / KEYFRAMES}: {len(sensors)} keyframes",
            f"{folder / output.LOOPS}: {len(loops)} loops",
            f"{folder / output.RETRACTED}: {len(retracted)} loops",
            *warnings,
        ]
        for name, (poses, frame) in trajectories.items():
            with replacing(folder / name) as file:
                file.write(output.tum_text(sorted(poses.items())).encode())
            where = "a frame of its own, as no loops tie it to the map" if frame else "the map frame"
            report.append(f"{folder / name}: {len(poses)} poses in {where}")
        for name, reader in GRAPHS.items():
            with replacing(folder / name) as file:
                file.writelines(line.encode() for line in g2o_lines(sensors, odometry, metric, reader))
            edges = f"{len(odometry)} odometry and {len(metric)} loop edges"
            report.append(f"{folder / name}: {edges}, weighted for {reader.value}")
        if len(metric) < len(loops):
            report.append(f"  {len(loops) - len(metric)} loops have no metric pose, and so no edge")
        if unmounted := sum(own.odometry is not None and own.mounting is None for own in sensors.values()):
            report.append(
                f"  the odometry of {unmounted} keyframes gives no edge without the camera's mounting"
            )
        if images := store.counts().images:
            (folder / IMAGES).mkdir(exist_ok=True)
            for key, png in store.images():
                (folder / IMAGES / f"{key}.png").write_bytes(png)
            report.append(f"{folder / IMAGES}: {images} images")
    return report


def _trajectories(
    store: Store, sensors: dict[KeyframeInfo, Sensors]
) -> tuple[dict[str, tuple[dict[int, np.ndarray], int]], list[str]]:
    """By file name, each session's and rig's poses by stamp and the number of their frame; and warnings."""
    try:
        keys, poses, frames = store.poses() or solve_map(store, planar=False).solution()
    except MissingLibraryError as error:
        return {}, [str(error)]
    rows = {key: row for row, key in enumerate(keys.tolist())}
    rigs: dict[int, dict[str, int]] = {}  # numbered from 1 in each session
    files: dict[str, tuple[dict[int, np.ndarray], int]] = {}
    for info, own in sensors.items():
        if info.id in rows:
            numbers = rigs.setdefault(info.session, {})
            number = numbers.setdefault(own.rig, len(numbers) + 1)
            name = f"trajectory_session_{info.session}{f'_{number}' if number > 1 else ''}.tum"
            files.setdefault(name, ({}, frames[rows[info.id]]))[0][info.stamp_ns] = poses[rows[info.id]]
    return files, []


def _keyframe_row(info: KeyframeInfo, sensors: Sensors, active: bool) -> dict[str, object]:
    identity = info.id, info.session, info.camera, as_text(info.frame_id), format_stamp(info.stamp_ns)
    odometry = [] if sensors.odometry is None else rigid.to_values(sensors.odometry).tolist()
    return dict(
        zip(_KEYFRAME_COLUMNS, (*identity, info.index, *info.size, int(active), *odometry), strict=False)
    )


def _loop_row(loop: StoredLoop) -> dict[str, object]:
    return output.loop_row(loop) | {
        "query_id": loop.query.id,
        "match_id": loop.match.id,
        "pose_frame": loop.pose_frame,
    }
