"""A subscription that receives from reliable and from best-effort publishers alike."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription, SubscriptionEventCallbacks

_REMEMBERED_MESSAGES = 1000


def published_types(node: Node, topic: str) -> set[str]:
    """Return the names, such as "Image", of the types that are published on `topic`."""
    return set(map(_type_name, node.get_publishers_info_by_topic(topic)))


def _type_name(publisher: Any) -> str:
    return publisher.topic_type.rpartition("/")[2]


class Input:
    """Hands each stamped message on `topic` to `callback`, once.

    A best-effort subscription loses most large images, and a reliable one gets nothing from a best-effort
    publisher. So the reliable one is always there, and the other joins it while such a publisher exists.
    """

    def __init__(
        self, node: Node, kind: type, topic: str, callback: Callable[[Any], None], depth: int
    ) -> None:
        self.topic = topic
        self._node, self.kind, self._callback, self._depth = node, kind, callback, depth
        self.is_published = False  # as of the last call of `follow_publishers`
        self._best_effort: Subscription | None = None
        self._lead: dict[tuple[str, int, int], int] = {}  # reliable minus best-effort copies, by header
        # This also replaces rclpy's warning that no messages will be received.
        events = SubscriptionEventCallbacks(incompatible_qos=lambda _: self._add_best_effort())
        self._reliable = node.create_subscription(
            kind, topic, partial(self._receive, +1), depth, event_callbacks=events
        )

    @property
    def is_lossy(self) -> bool:
        return self._best_effort is not None

    def follow_publishers(self) -> None:
        """Add or remove the best-effort subscription as the publishers require. Call it now and then."""
        everyone = self._node.get_publishers_info_by_topic(self.topic)
        publishers = [p for p in everyone if _type_name(p) == self.kind.__name__]
        self.is_published = bool(publishers)
        if any(p.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for p in publishers):
            self._add_best_effort()
        elif self._best_effort is not None:
            self._node.destroy_subscription(self._best_effort)
            self._best_effort = None
            self._lead.clear()

    def close(self) -> None:
        for subscription in filter(None, (self._reliable, self._best_effort)):
            self._node.destroy_subscription(subscription)

    def _add_best_effort(self) -> None:
        if self._best_effort is None:
            qos = QoSProfile(depth=self._depth, reliability=ReliabilityPolicy.BEST_EFFORT)
            self._best_effort = self._node.create_subscription(
                self.kind, self.topic, partial(self._receive, -1), qos
            )

    def _receive(self, side: int, message: Any) -> None:
        if not self.is_lossy or self._is_first_copy(side, getattr(message, "header", message)):
            self._callback(message)

    def _is_first_copy(self, side: int, header: Any) -> bool:
        # A reliable publisher reaches both subscriptions. Copies are counted, not merely noted, so that
        # a camera that repeats one stamp still gets through and can be named in an error.
        key = (header.frame_id, header.stamp.sec, header.stamp.nanosec)
        lead = self._lead[key] = self._lead.pop(key, 0) + side
        if len(self._lead) > _REMEMBERED_MESSAGES:
            del self._lead[next(iter(self._lead))]
        return lead * side > 0
