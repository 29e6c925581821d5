"""The TF tree, from the messages of /tf_static and /tf."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from dbow_loop.inputs.messages import frame_name, pose_from, stamp_of
from dbow_loop.inputs.poses import PoseHistory, Sample
from dbow_loop.support import rigid

TF, TF_STATIC = "tf", "tf_static"
_MAX_LINKS = 1024


class Link(NamedTuple):
    parent: str
    poses: np.ndarray | PoseHistory  # of the child in the parent: static, or over time
    topic: str


class Chain(NamedTuple):
    """The links from one frame up to the nearest ancestor of another, and from there down to that."""

    up: list[Link]
    down: list[Link]

    @property
    def histories(self) -> list[PoseHistory]:
        return [link.poses for link in self.up + self.down if isinstance(link.poses, PoseHistory)]

    def at(self, stamp_ns: int, tolerance_ns: int, timely: PoseHistory | None = None) -> Sample | None:
        """A link that has never moved holds at any time, however seldom it is sent, unless it is `timely`."""
        product, counts = np.eye(4), np.zeros(3, int)
        for position, link in enumerate(self.up + self.down):
            sample: Sample | None
            if not isinstance(link.poses, PoseHistory):
                sample = Sample(link.poses)
            elif link.poses.has_moved or link.poses is timely:
                sample = link.poses.at(stamp_ns, tolerance_ns)
            else:
                sample = Sample(link.poses.latest)
            if sample is None or sample.pose is None:
                return None
            product = product @ (rigid.inverse(sample.pose) if position < len(self.up) else sample.pose)
            counts += sample[1:]
        return Sample(product, *counts.tolist())


class TransformBuffer:
    """Keeps `span_ns` of each moving link."""

    def __init__(self, span_ns: int = 2**63) -> None:
        self._links: dict[str, Link] = {}  # by child
        self._span = span_ns

    @property
    def histories(self) -> list[PoseHistory]:
        return Chain([], list(self._links.values())).histories

    def add(self, transforms: Iterable[Any], topic: str = TF_STATIC) -> None:
        """Take in a TFMessage's transforms. Where topics disagree, the deepest namespace wins."""
        for transform in transforms:
            parent, child = frame_name(transform.header.frame_id), frame_name(transform.child_frame_id)
            pose, link = pose_from(transform), self._links.get(child)
            if _depth(link.topic) > _depth(topic) if link else len(self._links) >= _MAX_LINKS:
                continue
            if is_static(topic):
                if pose is not None:
                    self._links[child] = Link(parent, pose, topic)
                continue
            history = link.poses if link and (link.parent, link.topic) == (parent, topic) else None
            if not isinstance(history, PoseHistory):
                history = PoseHistory(span_ns=self._span)
                self._links[child] = Link(parent, history, topic)
            history.add_pose(stamp_of(transform), pose)

    def forget_motion(self) -> None:
        self._links = {name: link for name, link in self._links.items() if isinstance(link.poses, np.ndarray)}

    def chain(self, start: str, end: str) -> Chain | None:
        """The way from the frame `start` to the frame `end`; None if there is none."""
        above_start = self._ancestors(start)
        for name, links in self._ancestors(end).items():
            if name in above_start:
                return Chain(above_start[name], links[::-1])
        return None

    def lookup(self, start: str, end: str) -> np.ndarray | None:
        """The frame `end` in the frame `start`, if links that have never moved join them."""
        chain = self.chain(start, end)
        if chain is None or any(history.has_moved for history in chain.histories):
            return None
        sample = chain.at(0, 0)
        return None if sample is None else sample.pose

    def _ancestors(self, frame: str) -> dict[str, list[Link]]:
        """The frame itself and each above it, with the links that lead up there."""
        name, links, found = frame_name(frame), list[Link](), {}
        while name not in found:
            found[name] = links
            if link := self._links.get(name):
                name, links = link.parent, [*links, link]
        return found


def _depth(topic: str) -> int:
    return topic.strip("/").count("/")


def is_static(topic: str) -> bool:
    return topic.endswith(TF_STATIC)


def transform_topics(image_topic: str) -> list[str]:
    """The TF topics that can be a camera's: those of its namespace and above, and so no other robot's."""
    names = image_topic.strip("/").split("/")
    return ["/".join(["", *names[:depth], name]) for depth in range(len(names)) for name in (TF_STATIC, TF)]
