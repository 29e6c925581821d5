"""Standard messages as rosbags makes them, and bags of them."""

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from dbow_loop.support import rigid


class Messages:
    def __init__(self, ros1=False):
        self.ros1 = ros1
        self.store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)

    def make(self, name, *fields):
        return self.store.types[name.replace("/", "/msg/")](*fields)

    def header(self, stamp, frame="eye"):
        time = self.make("builtin_interfaces/Time", *divmod(stamp, 10**9))
        return self.make("std_msgs/Header", *[0] * self.ros1, time, frame)

    def image(self, stamp, pixels, frame="eye"):
        encoding = {"uint8": "mono8", "uint16": "16UC1", "float32": "32FC1"}[pixels.dtype.name]
        data = np.frombuffer(pixels.tobytes(), np.uint8)
        fields = (*pixels.shape, encoding, pixels.dtype.byteorder == ">", data.size // len(pixels), data)
        return self.make("sensor_msgs/Image", self.header(stamp, frame), *fields)

    def compressed(self, stamp, format, data):
        return self.make(
            "sensor_msgs/CompressedImage", self.header(stamp), format, np.frombuffer(data, np.uint8)
        )

    def info(self, stamp, calibration, frame="eye", binning=0, roi=(0, 0, 0, 0)):
        k, d, r, p = calibration.to_ros()
        region = self.make("sensor_msgs/RegionOfInterest", *roi, False)
        fields = (*calibration.size[::-1], calibration.model, d, k, r, p, binning, binning, region)
        return self.make("sensor_msgs/CameraInfo", self.header(stamp, frame), *fields)

    def _parts(self, pose, position):
        values = rigid.to_values(pose)
        return self.make(position, *values[:3]), self.make("geometry_msgs/Quaternion", *values[3:])

    def pose(self, stamp, pose):
        pose = self.make("geometry_msgs/Pose", *self._parts(pose, "geometry_msgs/Point"))
        return self.make("geometry_msgs/PoseStamped", self.header(stamp, "odom"), pose)

    def odometry(self, stamp, pose, child="base"):
        still = self.make("geometry_msgs/Twist", *[self.make("geometry_msgs/Vector3", 0, 0, 0)] * 2)
        return self.make(
            "nav_msgs/Odometry",
            self.header(stamp, "odom"),
            child,
            self.make("geometry_msgs/PoseWithCovariance", self.pose(stamp, pose).pose, np.zeros(36)),
            self.make("geometry_msgs/TwistWithCovariance", still, np.zeros(36)),
        )

    def transforms(self, *links, stamp=0):
        """Each link is (parent, child, pose)."""
        stamped = []
        for parent, child, pose in links:
            transform = self.make("geometry_msgs/Transform", *self._parts(pose, "geometry_msgs/Vector3"))
            stamped.append(
                self.make("geometry_msgs/TransformStamped", self.header(stamp, parent), child, transform)
            )
        return self.make("tf2_msgs/TFMessage", stamped)

    def cloud(self, stamp, features, order="<", ids=np.uint32):
        columns = {"u": features.pixels[:, 0], "v": features.pixels[:, 1], "angle": features.angles}
        columns |= {"octave": features.octaves, "descriptor": features.descriptors}
        if features.points is not None:
            columns |= zip("xyz", features.points.T.astype(np.float32), strict=True)
        if features.landmarks is not None:
            columns["landmark_id"] = features.landmarks.astype(ids)
        kinds = [(name, c.dtype.newbyteorder(order), c.shape[1:]) for name, c in columns.items()]
        rows, fields = np.zeros(len(features), np.dtype(kinds, align=True)), []
        for name, column in columns.items():
            rows[name] = column
            number = {"uint8": 2, "uint32": 6, "float32": 7, "float64": 8, "int64": 9, "uint64": 10}[
                column.dtype.name
            ]
            count = int(np.prod(column.shape[1:]))
            fields.append(
                self.make("sensor_msgs/PointField", name, rows.dtype.fields[name][1], number, count)
            )
        layout = 1, len(rows), fields, order == ">", rows.itemsize, rows.nbytes
        data = np.frombuffer(rows.tobytes(), np.uint8)
        return self.make("sensor_msgs/PointCloud2", self.header(stamp), *layout, data, False)

    def write_bag(self, path, messages):
        """Record (topic, message) pairs in the order given."""
        serialize = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr
        connections = {}
        with rosbag1.Writer(path) if self.ros1 else rosbag2.Writer(path, version=8) as writer:
            for time, (topic, message) in enumerate(messages, 1):
                kind = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=self.store)
                writer.write(connections[topic], time, serialize(message, kind))
        return path
