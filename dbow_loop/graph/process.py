"""The pose graph in a child process. A thread would not do: GTSAM holds the GIL while it solves."""

import base64
import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any

import numpy as np

from dbow_loop.graph.service import Answer, GraphService, answer

_NICENESS = 5  # frames come first


class GraphProcess:
    """`send` never waits. `on_answer` is called on another thread whenever `answers` has something new."""

    def __init__(self, on_answer: Callable[[], None]) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            # In a session of its own it outlives Ctrl-C, to solve for the last time. It ends with the socket.
            self._child = subprocess.Popen(
                [sys.executable, "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._requests: SimpleQueue[bytes] = SimpleQueue()
        self._answers: SimpleQueue[Answer] = SimpleQueue()
        self._owed, self._on_answer = 0, on_answer
        self._threads = [Thread(target=job, name="graph", daemon=True) for job in (self._write, self._read)]
        for thread in self._threads:
            thread.start()

    def send(self, request: str, *arguments: Any) -> None:
        self._owed += 1
        self._requests.put(_encode([request, arguments]))

    def answers(self, wait: bool = False) -> list[Answer]:
        """Those that have come, or with `wait` all. One with a fault is the last."""
        answers = []
        while not self._answers.empty() or (wait and self._owed > 0):
            answers.append(self._answers.get())
            self._owed = 0 if "fault" in answers[-1] else self._owed - 1
        return answers

    def close(self) -> None:
        self._on_answer = lambda: None
        self._requests.put(b"")
        self._child.kill()
        self._child.wait()
        for thread in self._threads:
            thread.join()
        self._socket.close()

    def _write(self) -> None:
        with suppress(OSError):  # the reader reports it
            for request in iter(self._requests.get, b""):
                self._socket.sendall(request)

    def _read(self) -> None:
        with suppress(OSError, ValueError), self._socket.makefile("rb") as lines:
            for line in lines:
                self._answers.put(_decode(line))
                self._on_answer()
        self._answers.put({"fault": "the pose graph's process has ended; loops go on without it"})
        self._on_answer()


def _encode(value: object) -> bytes:
    def plain(array: np.ndarray) -> object:
        return {
            "dtype": array.dtype.str,
            "shape": array.shape,
            "data": base64.b64encode(array.tobytes()).decode(),
        }

    return json.dumps(value, default=plain).encode() + b"\n"


def _decode(line: bytes) -> Any:
    def array(fields: dict[str, Any]) -> object:
        if "dtype" not in fields:
            return fields
        return (
            np.frombuffer(base64.b64decode(fields["data"]), fields["dtype"]).reshape(fields["shape"]).copy()
        )

    return json.loads(line, object_hook=array)


def _serve(descriptor: int) -> None:
    os.nice(_NICENESS)
    service = GraphService()
    with (
        suppress(ConnectionError),
        socket.socket(fileno=descriptor) as parent,
        parent.makefile("rb") as lines,
    ):
        for line in lines:
            if line.endswith(b"\n"):  # or else the parent died while it wrote
                parent.sendall(_encode(answer(service, *_decode(line))))


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
