"""The `loop_node` executable: what concerns the process rather than the node."""

import gc
import os
import signal
import sys
from importlib import import_module

from dbow_loop.errors import DbowLoopError
from dbow_loop.support.installing import pip_command

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Stop:
    """Ctrl-C and SIGTERM: they interrupt the start, and afterwards only ask the node to stop."""

    def __init__(self) -> None:
        self.requested = False
        self.interrupts = True
        for number in _SIGNALS:
            signal.signal(number, self._handle)

    def _handle(self, *_: object) -> None:
        self.requested = True
        for number in _SIGNALS:  # under `ros2 launch`, one Ctrl-C arrives twice
            signal.signal(number, signal.SIG_IGN)
        if self.interrupts:
            raise KeyboardInterrupt


def main() -> int:
    """Run the node until Ctrl-C or SIGTERM, and return the exit code."""
    stop = _Stop()
    # The other cores belong to the SLAM system. The libraries read these once, when they are imported.
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    # Receiving a message takes the GIL several times. At the usual 5 ms each, a burst would outrun it.
    sys.setswitchinterval(0.0005)
    gc.disable()  # the start makes many objects and little garbage
    try:
        _require_numba()
        _run(stop)
    except BaseException as error:
        if stop.requested and stop.interrupts:  # an interrupted import or compiler raises all kinds of errors
            return 0
        if not isinstance(error, DbowLoopError):
            raise
        print(f"loop_node: error: {error}", file=sys.stderr)
        return 1
    return 0


def _run(stop: _Stop) -> None:
    from dbow_loop.ros.context import ros_context

    with ros_context(sys.argv):
        import cv2
        from rclpy.executors import SingleThreadedExecutor

        from dbow_loop.ros.node import LoopNode

        cv2.setNumThreads(1)
        node = LoopNode(sys.argv)
        stop.interrupts = False
        gc.freeze()  # or each full collection would walk all of numba
        gc.enable()
        try:
            executor = SingleThreadedExecutor()
            executor.add_node(node)
            while not stop.requested:
                executor.spin_once(timeout_sec=0.25)
        finally:
            node.close()


def _require_numba() -> None:
    try:
        import_module("numba")
    except (ImportError, AttributeError) as error:  # also beside a NumPy or a coverage that does not fit
        raise DbowLoopError(f"numba is not usable ({error}); run: {_command_to_install_numba()}") from None


def _command_to_install_numba() -> str:
    import numpy

    # NumPy is pinned because a newer one would break the ROS packages that were built against it.
    # colcon's Debian packages bring an older coverage, which breaks numba.
    return pip_command("numba", f"numpy=={numpy.__version__}", "coverage>=7.6.1")


if __name__ == "__main__":
    sys.exit(main())
