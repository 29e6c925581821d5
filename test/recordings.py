"""Small pictures, and bags of them, for the tests of the readers."""

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from dbow_loop.replay.rendered import walk

START_NS = 1_700_000_000_123_456_789
PERIOD_NS = 50_000_000
IMAGE, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"


def picture(seed, size=(64, 48)):
    """A smooth BGR picture that differs with the seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def grey(bgr):
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)


def encoded(image, suffix=".png"):
    return cv2.imencode(suffix, image)[1].tobytes()


def contents(recording):
    """Everything that the detector would get, in a form that compares with ==."""
    return [(frame.stamp_ns, frame.image().tobytes()) for frame in recording]


def write_walk(folder, rate, prefix=""):
    """One and a half laps of the rendered hall, as images with their true poses."""
    folder.mkdir()
    lap = walk(rate, (320, 240), laps=1.5)
    for index, frame in enumerate(lap.frames):
        (folder / f"{prefix}{index}.jpg").write_bytes(encoded(frame.image(), ".jpg"))
    np.savetxt(folder / "poses.txt", np.array(lap.poses)[:, :3].reshape(-1, 12))
    return folder


def write_bag(path, topics, storage="db3", compression=None, first=0, period_ns=PERIOD_NS):
    """Write {topic: messages}: a BGR array is an Image, bytes a CompressedImage, a str a broken Image."""
    ros1 = storage == "ros1"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    if ros1:
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 30_000
        if compression:
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    else:
        plugin = rosbag2.StoragePlugin.MCAP if storage == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    serialize = store.serialize_ros1 if ros1 else store.serialize_cdr
    with writer:
        for topic, images in topics.items():
            kind = COMPRESSED if images and isinstance(images[0], bytes) else IMAGE
            connection = writer.add_connection(topic, kind, typestore=store)
            for index, image in enumerate(images, first):
                stamp_ns = START_NS + index * period_ns
                stamp = store.types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
                header = store.types["std_msgs/msg/Header"](*([index] if ros1 else []), stamp, "eye")
                if isinstance(image, str):
                    data = image.encode()
                elif kind == COMPRESSED:
                    data = serialize(store.types[kind](header, "jpeg", np.frombuffer(image, np.uint8)), kind)
                else:
                    height, width, _ = image.shape
                    fields = height, width, "bgr8", 0, 3 * width, image.reshape(-1)
                    data = serialize(store.types[kind](header, *fields), kind)
                writer.write(connection, 1000 + index, data)  # the recorder's clock is not the camera's
    return path
