"""Starting and stopping rclpy."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from dbow_loop.errors import DbowLoopError
from dbow_loop.support.user_folders import provide_ros_log_folder


@contextmanager
def ros_context(arguments: Sequence[str] = ()) -> Iterator[None]:
    """Run rclpy with these command-line arguments. Signals stay with the caller."""
    try:
        import rclpy
    except ImportError as error:
        raise DbowLoopError(f"this needs ROS 2; source its setup.bash first ({error})") from error

    provide_ros_log_folder()
    try:
        # rclpy's own handlers would shut the context down under a thread that is publishing.
        rclpy.init(args=list(arguments), signal_handler_options=rclpy.SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise DbowLoopError(f"cannot start ROS 2: {' '.join(str(error).split())}") from error
    try:
        yield
    finally:
        rclpy.shutdown()


def keep_to_this_machine() -> None:
    """Hide this process and its children from any robot on the network. Call it before `ros_context`."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":  # later releases warn about this older switch
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ["ROS_DOMAIN_ID"] = os.environ.get("DBOW_LOOP_DOMAIN_ID", str(50 + os.getpid() % 50))
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(name, None)
