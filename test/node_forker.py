"""Starts nodes quickly: a helper imports the node and loads its kernels once, then forks for each start.

Each fork runs the executable's own `main`, with its own DDS participant and map.
"""

import atexit
import json
import os
import signal
import subprocess
import sys
import time
import traceback
from functools import cache


class ForkedNode:
    """What the tests need of `subprocess.Popen`."""

    def __init__(self, arguments, log):
        log.write_text("")
        self.pid, self.returncode = _ask(arguments=arguments, log=str(log)), None

    def poll(self):
        if self.returncode is None:
            self.returncode = _ask(pid=self.pid)
        return self.returncode

    def wait(self, timeout):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            assert time.monotonic() < deadline, "the node does not exit"
            time.sleep(0.01)
        return self.returncode

    def terminate(self):
        os.kill(self.pid, signal.SIGTERM)

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)


@cache
def _helper():
    # A fork keeps no thread, so the libraries may start none.
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    pipe = subprocess.PIPE
    helper = subprocess.Popen(
        [sys.executable, __file__], stdin=pipe, stdout=pipe, text=True, env=os.environ | one_thread
    )
    atexit.register(helper.communicate)
    return helper


def _ask(**request):
    print(json.dumps(request), file=_helper().stdin, flush=True)
    return json.loads(_helper().stdout.readline())


def _exit_code(pid):
    ended, status = os.waitpid(pid, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


def _fork(arguments, log):
    from dbow_loop.ros.main import main

    if pid := os.fork():
        os.setpgid(pid, pid)
        return pid
    try:
        file = os.open(log, os.O_WRONLY)
        os.dup2(file, 1)
        os.dup2(file, 2)
        sys.argv[1:] = arguments
        os._exit(main())
    finally:
        traceback.print_exc()
        os._exit(2)


if __name__ == "__main__":
    import dbow_loop.ros.node

    dbow_loop.ros.node.TICK_SECONDS = 0.25  # most of a test's time is spent waiting for diagnostics
    with dbow_loop.LoopDetector() as detector:
        detector.warm_up()
    for request in map(json.loads, sys.stdin):
        print(json.dumps(_exit_code(**request) if "pid" in request else _fork(**request)), flush=True)
