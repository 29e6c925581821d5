"""The pose graph on made-up drives: `python -m benchmarks.graph false_loops | scale | waiting`."""

import argparse
import time
from dataclasses import replace
from threading import Event, Thread

import numpy as np

from benchmarks.city import drive
from dbow_loop.frontend.timeline import SECOND
from dbow_loop.graph.process import GraphProcess
from dbow_loop.graph.service import GraphService

# Keyframes, the town's width in blocks, sessions, and the odometry's drift in degrees a metre.
_DRIVES = (2000, 6, 1, 0.01), (2000, 8, 1, 0.01), (2000, 7, 3, 0.01), (2000, 6, 1, 0.1), (2000, 6, 3, 0.05)


def false_loops(seeds: int) -> None:
    """30% of all loops are false, half of them singly and half in runs of five that agree."""
    print("| Sessions | °/m | Odometry, m | Clean, m | With false, m | False retracted | True retracted |")
    for seed, (count, blocks, sessions, drift) in enumerate(_DRIVES * seeds):
        made = drive(count, blocks, seed, degrees_per_metre=drift)
        true, clean = len(made.loops), made.error(made.solved(sessions).solution().poses)
        made.add_false_loops(0.3)
        graph = made.solved(sessions)
        retracted, error = set(graph.take_retracted()), made.error(graph.solution().poses)
        print(
            f"| {sessions} | {drift} | {made.error(made.odometry):.2f} | {clean:.2f} | {error:.2f} "
            f"| {len(retracted & made.false)} of {len(made.false)} "
            f"| {len(retracted - made.false)} of {true} |",
            flush=True,
        )


def scale(count: int) -> None:
    """CPU time of each keyframe in the graph, up to its new estimate with covariance."""
    made, service = drive(count, round(count**0.5 / 5), 0, most_loops=0.1), GraphService()
    seconds: tuple[list[float], list[float]] = [], []
    for key, session, step, loops in made.keyframes():
        start = time.process_time()
        service.add(key, session, "", key * SECOND, step, loops)
        seconds[bool(loops)].append(time.process_time() - start)
        if (key + 1) % (count // 10) == 0:
            steps, loops_so_far = (
                _percentiles("odometry step", seconds[0]),
                _percentiles("loop", seconds[1] or [0]),
            )
            print(f"{key + 1} poses, {len(seconds[1])} loops. {steps}; {loops_so_far}", flush=True)
    start = time.process_time()
    _, view = service.view(0, "")["view"]
    viewed = time.process_time()
    last = service.optimize()["solution"].poses
    print(f"view: {viewed - start:.2f} s; last solution: {time.process_time() - viewed:.2f} s")
    live = replace(made, truth=made.truth[view.stamps_ns // SECOND]).error(view.path)
    print(
        f"error: odometry {made.error(made.odometry):.1f} m, live {live:.2f} m, last {made.error(last):.2f} m"
    )


def waiting(count: int) -> None:
    """Wall time that the detector's thread and a 30 Hz thread lose while the graph's process is busy."""
    keyframes = list(drive(count, round(count**0.5 / 5), 0, most_loops=0.1).keyframes())
    graph, done, sends, ticks = GraphProcess(lambda: None), Event(), [], []

    def tick() -> None:
        while not done.is_set():
            start = time.perf_counter()
            time.sleep(1 / 30)
            ticks.append(time.perf_counter() - start - 1 / 30)

    Thread(target=tick).start()
    try:
        graph.send("start", "", False, 0)
        for key, session, step, loops in keyframes:
            start = time.perf_counter()
            graph.send("add", key, session, "", key * SECOND, step, loops)
            graph.answers()
            sends.append(time.perf_counter() - start)
            time.sleep(0.0005)
        graph.send("optimize")
        graph.answers(wait=True)
    finally:
        done.set()
        graph.close()
    print(_percentiles("handing over a keyframe", sends), _percentiles("lateness at 30 Hz", ticks), sep="\n")


def _percentiles(name: str, seconds: list[float]) -> str:
    median, high, worst = 1000 * np.percentile(seconds, [50, 99, 100])
    return f"{name}: median {median:.2f} ms, 99th percentile {high:.2f} ms, worst {worst:.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("false_loops", "scale", "waiting"))
    parser.add_argument("--poses", type=int, default=100_000)
    parser.add_argument("--seeds", type=int, default=2, help="for each kind of drive")
    arguments = parser.parse_args()
    if arguments.what == "false_loops":
        false_loops(arguments.seeds)
    else:
        (scale if arguments.what == "scale" else waiting)(arguments.poses)


if __name__ == "__main__":
    main()
