"""`dbow-loop map`: describe, merge, optimise, recover and export map files."""

import argparse
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from dbow_loop.cli import options


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "map", help="describe, merge, optimise, recover or export map files", description=__doc__
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    info_parser = commands.add_parser("info", help="describe a map")
    info_parser.add_argument("file", type=Path, metavar="MAP")
    info_parser.set_defaults(handler=info)

    merge_parser = commands.add_parser(
        "merge", help="join maps into a new one, and find the loops between them"
    )
    merge_parser.add_argument("files", type=Path, nargs="+", metavar="MAP")
    merge_parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the new map")
    merge_parser.add_argument("--revive", action="store_true", help="make retired keyframes active again")
    options.add_parameter_options(merge_parser)
    merge_parser.set_defaults(handler=merge)

    optimize_parser = commands.add_parser(
        "optimize", help="solve a map's pose graph, retract false loops and store the poses"
    )
    optimize_parser.add_argument("file", type=Path, metavar="MAP")
    options.add_parameter_options(optimize_parser)
    optimize_parser.set_defaults(handler=optimize)

    recover_parser = commands.add_parser("recover", help="save what is left of a map that is refused")
    recover_parser.add_argument("file", type=Path, metavar="MAP")
    recover_parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the new map")
    options.add_parameter_options(recover_parser)
    recover_parser.set_defaults(handler=recover)

    export_parser = commands.add_parser(
        "export", help="write keyframes and loops as CSV, the graph as g2o, and trajectories"
    )
    export_parser.add_argument("file", type=Path, metavar="MAP")
    export_parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="gets the files")
    export_parser.set_defaults(handler=export)


def info(arguments: argparse.Namespace) -> None:
    from dbow_loop.config import Config
    from dbow_loop.map.models import Models
    from dbow_loop.map.store import Store
    from dbow_loop.replay.stamps import format_stamp

    with Store.inspect(arguments.file) as store:
        file = store.file
        file.check()
        print(f"{arguments.file}: format {file.version()}, {file.megabytes():.1f} MB")
        if file.uses_log():
            print(f"not closed: its newest part is in {file.path}-wal, and a copy needs that file too")
        for note in file.notes:
            print(note)
        print("keyframes: {} ({} active, {} with full images)".format(*store.counts()))
        loops = list(store.loops())
        across = sum(loop.query.session != loop.match.session for loop in loops)
        metric = sum(loop.pose.kind.name == "METRIC" for loop in loops)
        print(f"loops: {len(loops)} ({across} between sessions, {metric} metric)")
        if retracted := len(list(store.loops(retracted=True))):
            print(f"retracted loops: {retracted}")
        if (poses := store.poses()) is None:
            print("poses: out of date; `map optimize` stores them")
        elif len(poses[0]):
            print(f"poses: {len(poses[0])} ({sum(poses[2] == 0)} in the map frame)")
        shipped = Models.load(Config()).fingerprints
        for name, fingerprint in sorted(store.fingerprints().items(), reverse=True):
            which = "the one that ships" if fingerprint == shipped.get(name) else "not the one that ships"
            print(f"{name.replace('_', ' ')}: {fingerprint[:12]} ({which})")
        extractors, trajectories = store.extractors(), store.trajectories()
        print(f"sessions: {len(extractors)}")
        closed = Counter(loop.query.session for loop in loops)
        for session, extractor in extractors.items():
            settings = ", ".join(f"{name} {value}" for name, value in extractor.items())
            print(f"  session {session}: {closed[session]} loops; extractor: {settings}")
            for _, camera, frame_id, keyframes, first, last in (
                t for t in trajectories if t.session == session
            ):
                stamps = f"stamps {format_stamp(first)} to {format_stamp(last)}"
                print(f"    camera {camera} {frame_id!r}: {keyframes} keyframes, {stamps}")


def merge(arguments: argparse.Namespace) -> None:
    from tqdm import tqdm

    from dbow_loop.parameter_file import load_config
    from dbow_loop.replay.map_merging import merge_maps

    config = load_config(arguments.params, arguments.overrides, arguments.node)
    merger = merge_maps(
        arguments.files, arguments.out, config, arguments.revive, partial(tqdm, unit="keyframe", disable=None)
    )
    for note in merger.notes:
        options.warn(note)
    for file, sessions in zip(arguments.files, merger.sessions, strict=True):
        print(
            f"{file}: " + (", ".join(f"session {old} -> {new}" for old, new in sessions.items()) or "empty")
        )
    print(f"{sum(merger.loops.values())} loops between the maps")
    for (query, match), count in sorted(merger.loops.items()):
        print(f"  {count} from session {query} into session {match}")
    print(f"Wrote {arguments.out}")


def optimize(arguments: argparse.Namespace) -> None:
    from contextlib import closing

    from dbow_loop.errors import InputError
    from dbow_loop.graph.service import solve_map
    from dbow_loop.map.map_file import Access
    from dbow_loop.map.store import Store, pose_rows, retraction_rows
    from dbow_loop.parameter_file import load_config

    config = load_config(arguments.params, arguments.overrides, arguments.node)
    with closing(Store(arguments.file.absolute(), Access.CHANGE)) as store:
        if not store.has_odometry(store.next_id()):
            raise InputError(f"no keyframe of {arguments.file} has odometry, so there is nothing to optimise")
        graph = solve_map(store, config.planar)
        solution, retracted = graph.solution(), graph.take_retracted()
        store.file.start_writing()
        store.commit([*retraction_rows(retracted), *pose_rows(*solution)])
    print(f"Stored {len(solution.keys)} poses in {arguments.file}")
    counts = len(graph.loops()), len(graph.loops(admitted=False)), len(retracted)
    print("Metric loops: {} used, {} left out as unconfirmed, {} retracted".format(*counts))
    if unjoined := sum(solution.frames != 0):
        print(f"No loops tie {unjoined} keyframes to the map frame, so a robot cannot localise by them")


def recover(arguments: argparse.Namespace) -> None:
    from dbow_loop.parameter_file import load_config
    from dbow_loop.replay.map_merging import recover_map

    config = load_config(arguments.params, arguments.overrides, arguments.node)
    saved, notes = recover_map(arguments.file, arguments.out, config)
    for note in notes:
        options.warn(note)
    print(f"Wrote {arguments.out} with the {saved} keyframes that could be read")


def export(arguments: argparse.Namespace) -> None:
    from dbow_loop.replay.map_export import export_map

    for line in export_map(arguments.file, arguments.out):
        print(line)
