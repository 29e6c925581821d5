"""From a map's keyframes and loops to the graph's terms."""

from dbow_loop.graph.odometry import DeadReckoning, Reading, flatten_loop
from dbow_loop.graph.pose_graph import Constraint, PoseGraph
from dbow_loop.map.store import Store, StoredLoop
from dbow_loop.result import Loop, PoseKind
from dbow_loop.sensors import Sensors


def constraint(
    loop: Loop | StoredLoop, pose_frame: str, query: Sensors, match: Sensors, planar: bool
) -> Constraint | None:
    """None unless the loop is metric, and both keyframes have odometry and a mounting."""
    pose = loop.pose if pose_frame == "body" else loop.pose.in_body(query.mounting, match.mounting)
    if pose.kind is not PoseKind.METRIC or query.odometry is None or match.odometry is None:
        return None
    if planar:
        pose = flatten_loop(pose, query.odometry, match.odometry)
    return Constraint(loop.query.id, loop.match.id, pose.transform, pose.covariance)


def load_graph(store: Store, planar: bool, end: int) -> PoseGraph:
    """The solved graph of the keyframes whose ids are below `end`."""
    graph, sensors = PoseGraph(), {}
    rigs: dict[tuple[int, str], DeadReckoning] = {}
    for info, distance, _ in [entry for entry in store.entries() if entry.info.id < end]:
        own = store.sensors(info.id)
        if own.odometry is not None:
            sensors[info.id], chain = own, (info.session, own.rig)
            reading = Reading.of(info.stamp_ns, own, info.frame_id, distance)
            step = rigs.setdefault(chain, DeadReckoning(planar)).advance(reading)
            graph.add_keyframe(info.id, chain, info.stamp_ns, step)
    constraints = (
        constraint(loop, loop.pose_frame, sensors[loop.query.id], sensors[loop.match.id], planar)
        for loop in store.loops()
        if loop.query.id in sensors and loop.match.id in sensors
    )
    graph.optimize(filter(None, constraints))
    return graph
