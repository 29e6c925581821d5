"""The thread that owns the detector, and the bounded queue in front of it."""

from collections.abc import Callable
from queue import SimpleQueue
from threading import BoundedSemaphore, Thread

Job = Callable[[], object]


class Worker:
    """Runs jobs one at a time, in order of arrival. No call but `stop` waits for it."""

    def __init__(self, capacity: int, on_error: Callable[[Exception], None]) -> None:
        self._jobs: SimpleQueue[tuple[Job, bool]] = SimpleQueue()
        self._room = BoundedSemaphore(capacity)
        self._on_error = on_error
        self._stopping = False
        self._thread = Thread(target=self._run, name="detector", daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        return self._jobs.qsize()

    def offer(self, job: Job) -> bool:
        """Queue a frame's job, unless `capacity` of them are waiting; return whether it was queued."""
        if not self._room.acquire(blocking=False):
            return False
        self._jobs.put((job, True))
        return True

    def command(self, job: Job) -> None:
        """Queue a job that must not be dropped."""
        self._jobs.put((job, False))

    def stop(self) -> None:
        """Finish the running job and abandon the rest."""
        self._stopping = True
        self.command(lambda: None)  # wakes an idle thread
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping:
            job, takes_room = self._jobs.get()
            if takes_room:
                self._room.release()
            try:
                job()
            except Exception as error:  # otherwise the node would live on, deaf
                self._on_error(error)
