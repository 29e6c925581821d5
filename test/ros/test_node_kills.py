"""The node under kill -9.

No other node may run meanwhile, such as a module's shared one: Fast DDS then takes seconds over each restart.
"""

import random
import time
from contextlib import closing

import pytest

pytest.importorskip("rclpy")

from ros_harness import PATIENCE, Probe, image, lap, rows, stored

from dbow_loop.inputs.messages import stamp_of


def test_nothing_published_is_lost_to_30_kills(tmp_path):
    path, chance = tmp_path / "my.map", random.Random(0)
    arguments = ("-p", "all_frames:=true", "-p", f"map:={path}")
    keyframes, loops, sessions = set(), set(), []
    for number in range(30):
        with closing(Probe(tmp_path)) as probe:
            if number % 5 == 4:  # while it opens the map, which it does once it has a ROS name
                probe.spawn_node(*arguments)
                probe.wait(lambda: probe.node.count_publishers("dbow_loop/markers"))
            else:
                images = probe.start(*arguments).publisher()
                probe.wait(lambda: probe.got["session"])
                for second, view in enumerate(lap() * 2):
                    images.publish(image(view, second))
                done = chance.randrange(10)
                probe.wait(lambda done=done: len(probe.got["processed"]) >= done)
            time.sleep(chance.uniform(0, 0.05))  # the random moment, not a wait for anything
            probe.process.kill()
            probe.process.wait(PATIENCE)
            probe.drain()
            sessions += [message.data for message in probe.got["session"] if probe.got["keyframes"]]
            keyframes |= {(sessions[-1], stamp_of(header)) for header in probe.got["keyframes"]}
            loops |= set(rows(probe.got["loop_details"])[["query_id", "match_id"]].tolist())
        in_file = stored(path)
        assert keyframes <= in_file[0]
        assert loops <= in_file[1]

    assert sessions == sorted(set(sessions))
    assert len(keyframes) > 60
    assert len(loops) > 20
