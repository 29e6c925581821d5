"""The thread that owns the detector, and the queue in front of it."""

from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread

Job = Callable[[], object]


class Worker:
    """Runs jobs one at a time, in order of arrival. Only one thread may add frames. Only `stop` waits."""

    def __init__(self, name: str = "detector") -> None:
        self._jobs: SimpleQueue[tuple[Job, bool]] = SimpleQueue()
        self._added = self._started = 0  # frames; each count is written by one thread
        self._stopping = False
        self._thread = Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        """Jobs that were added before wait until now."""
        self._thread.start()

    @property
    def waiting(self) -> int:
        """The queued jobs that hold a frame's data. The caller bounds it."""
        return self._added - self._started

    def add(self, job: Job, holds_frame: bool = False) -> None:
        """Queue a job, which must not raise."""
        if holds_frame:
            self._added += 1
        self._jobs.put((job, holds_frame))

    def stop(self) -> None:
        """Finish the running job and abandon the rest."""
        self._stopping = True
        self.add(lambda: None)  # wakes an idle thread
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping:
            job, holds_frame = self._jobs.get()
            self._started += holds_frame
            job()
