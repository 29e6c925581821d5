"""The pose graph behind requests and answers that are plain data, so that it can live in another process."""

from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import Any

from dbow_loop.errors import DbowLoopError, MissingLibraryError
from dbow_loop.graph.odometry import Step
from dbow_loop.graph.pose_graph import Constraint, PoseGraph
from dbow_loop.graph.stored import load_graph
from dbow_loop.map.store import Store
from dbow_loop.support.installing import pip_command

Answer = dict[str, Any]


class GraphService:
    """Each public method is a request. In the map's own process, give it the open `store`."""

    def __init__(self, store: Store | None = None) -> None:
        self._store, self._graph = store, PoseGraph()
        self._tips: dict[str, tuple[int, int]] = {}  # by rig: the session and id of its last keyframe

    def start(self, path: str, planar: bool, end: int) -> Answer:
        """Load the keyframes of a map whose ids are below `end`. With no path, there are none."""
        require_gtsam()
        if path:
            with nullcontext(self._store) if self._store else Store.inspect(path) as store:
                self._graph = load_graph(store, planar, end)
        return self._state()

    def add(self, key: int, session: int, rig: str, stamp_ns: int, step: Any, loops: Sequence[Any]) -> Answer:
        self._graph.add_keyframe(key, (session, rig), stamp_ns, Step(*step))
        self._graph.update(Constraint(*loop) for loop in loops)
        self._tips[rig] = session, key
        return self._state()

    def erase(self, key: int) -> Answer:
        self._graph.erase(key)
        return self._state()

    def optimize(self) -> Answer:
        self._graph.optimize()
        return self._state() | {"solution": self._graph.solution()}

    def view(self, session: int, rig: str) -> Answer:
        return {"view": (session, self._graph.view((session, rig)))}

    def _state(self) -> Answer:
        graph = self._graph
        tips = [(rig, key, graph.estimate((session, rig))) for rig, (session, key) in self._tips.items()]
        return {"estimates": tips, "drift": graph.drift, "retracted": graph.take_retracted()}


def require_gtsam() -> None:
    try:
        import_module("gtsam")
    except ImportError as error:
        # It needs only NumPy. Newer versions of what it asks for would break ROS's own packages.
        command = pip_command("gtsam", "--no-deps")
        raise MissingLibraryError(
            f"no pose graph without GTSAM ({error}); to get it, run: {command}"
        ) from None


def solve_map(store: Store, planar: bool) -> PoseGraph:
    require_gtsam()
    return load_graph(store, planar, store.next_id())


def answer(service: GraphService, request: str, arguments: Sequence[Any]) -> Answer:
    try:
        return dict(getattr(service, request)(*arguments))
    except DbowLoopError as error:
        return {"fault": str(error)}


class InlineGraph:
    """Answers each request at once, so that results are the same on every run."""

    def __init__(self, store: Store) -> None:
        self._service, self._answers = GraphService(store), list[Answer]()

    def send(self, request: str, *arguments: Any) -> None:
        self._answers.append(answer(self._service, request, arguments))

    def answers(self, wait: bool = False) -> list[Answer]:
        answers, self._answers = self._answers, []
        return answers

    def close(self) -> None:
        pass
