"""A subscription that receives from reliable and from best-effort publishers alike."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription, SubscriptionEventCallbacks

_REMEMBERED_MESSAGES = 1000
_RELIABLE, _BEST_EFFORT = +1, -1


def published_types(node: Node, topic: str) -> set[str]:
    """Return the names, such as "Image", of the types that are published on `topic`."""
    return set(map(_type_name, node.get_publishers_info_by_topic(topic)))


def latched(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def _type_name(publisher: Any) -> str:
    return publisher.topic_type.rpartition("/")[2]


def _side(publisher: Any) -> int:
    return _BEST_EFFORT if publisher.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT else _RELIABLE


class Input:
    """Hands each stamped message on `topic` to `callback`, once.

    A best-effort subscription loses most large images, and a reliable one gets nothing from a best-effort
    publisher. So the reliable one is always there, and the other joins it while such a publisher exists.
    """

    def __init__(
        self,
        node: Node,
        kind: type,
        topic: str,
        callback: Callable[[Any], None],
        depth: int,
        on_lost: Callable[[int, bool], None] | None = None,
        may_be_latched: bool = False,
    ) -> None:
        """`on_lost` learns how many messages DDS lost or overwrote, and whether they were best-effort.

        With `may_be_latched`, a latched publisher's earlier message comes too, and its later ones twice.
        """
        self._on_lost, self._may_be_latched = on_lost, may_be_latched
        self._latched: Subscription | None = None
        self._sole: Any = None  # the publisher, while there is just one
        self._numbers: dict[int, int] = {}  # its latest sequence number, by subscription
        self.topic = topic
        self._node, self.kind, self._callback, self._depth = node, kind, callback, depth
        self.is_published = False  # as of the last call of `follow_publishers`
        self._best_effort: Subscription | None = None
        self._lead: dict[tuple[str, int, int], int] = {}  # reliable minus best-effort copies, by header
        # This also replaces rclpy's warning that no messages will be received. The executor polls every
        # handler for every message, so there are no others.
        events = SubscriptionEventCallbacks(
            incompatible_qos=lambda _: self._add_best_effort(), use_default_callbacks=False
        )
        self._reliable = node.create_subscription(
            kind, topic, self._receiver(_RELIABLE), depth, event_callbacks=events
        )

    @property
    def is_lossy(self) -> bool:
        return self._best_effort is not None

    def follow_publishers(self) -> None:
        """Add or remove the best-effort subscription as the publishers require. Call it now and then."""
        everyone = self._node.get_publishers_info_by_topic(self.topic)
        publishers = [p for p in everyone if _type_name(p) == self.kind.__name__]
        self.is_published = bool(publishers)
        sole = publishers[0] if len(publishers) == 1 else None
        if not (sole and self._sole and sole.endpoint_gid == self._sole.endpoint_gid):
            self._sole, self._numbers = sole, {}
        durabilities = [p.qos_profile.durability for p in publishers]
        if (
            self._may_be_latched
            and self._latched is None
            and DurabilityPolicy.TRANSIENT_LOCAL in durabilities
        ):
            quiet = SubscriptionEventCallbacks(use_default_callbacks=False)
            self._latched = self._node.create_subscription(
                self.kind, self.topic, self._callback, latched(self._depth), event_callbacks=quiet
            )
        if _BEST_EFFORT in map(_side, publishers):
            self._add_best_effort()
        elif self._best_effort is not None:
            self._node.destroy_subscription(self._best_effort)
            self._best_effort = None
            self._lead.clear()

    def close(self) -> None:
        for subscription in filter(None, (self._reliable, self._best_effort, self._latched)):
            self._node.destroy_subscription(subscription)

    def _add_best_effort(self) -> None:
        if self._best_effort is None:
            qos = QoSProfile(depth=self._depth, reliability=ReliabilityPolicy.BEST_EFFORT)
            self._best_effort = self._node.create_subscription(
                self.kind, self.topic, self._receiver(_BEST_EFFORT), qos
            )

    def _receiver(self, side: int) -> Callable[..., None]:
        if self._on_lost and hasattr(Subscription, "CallbackType"):  # Humble's rclpy gives no message info
            return partial(self._receive_numbered, side)
        return partial(self._receive, side)

    def _receive_numbered(self, side: int, message: Any, info: dict[str, Any]) -> None:
        """Sequence numbers are each publisher's own, and before Kilted a message does not say whose it is."""
        if (number := info["publication_sequence_number"]) is not None:
            if self._numbers.get(side) != number - 1:
                self.follow_publishers()  # it forgets the numbers if another publisher has come
            missing = number - self._numbers.get(side, number) - 1
            if missing > 0 and self._on_lost and self._sole and _side(self._sole) == side:
                self._on_lost(missing, side == _BEST_EFFORT)
            self._numbers[side] = number
        self._receive(side, message)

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
