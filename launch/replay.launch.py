"""Play a bag or a folder into the loop-closure node, losing no frame, and stop at its end."""

from pathlib import Path

from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
    TimerAction,
)
from launch.event_handlers import OnProcessExit
from launch.events.process import ProcessExited
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.substitutions import ExecutableInPackage

from launch import Action, LaunchContext, LaunchDescription

NODE_LAUNCH = Path(__file__).parent / "loop_closure.launch.py"
# The node's auxiliary input arguments also name those topics in the bag.
PLAY_OPTIONS = {
    "rate": "--rate",
    "camera_info": "--camera-info",
    "depth": "--depth",
    "right": "--right",
    "odom": "--odometry",
    "trigger": "--trigger",
}


def start_player(context: LaunchContext) -> list[Action]:
    arguments = context.launch_configurations
    command = [
        ExecutableInPackage("dbow-loop", "dbow_loop"),
        "play",
        str(Path(arguments["bag"]).expanduser()),
    ]
    command += ["--node", arguments["dbow_loop_node"]]
    command += [f"--topic={topic}" for topic in arguments["topic"].split()]
    command += [f"{option}={arguments[name]}" for name, option in PLAY_OPTIONS.items() if arguments[name]]
    return [ExecuteProcess(cmd=command, name="play", output="screen")]


def stop(event: ProcessExited, context: LaunchContext) -> Action | None:
    if context.is_shutdown:
        return None
    if event.returncode:  # only an exception makes `ros2 launch` exit with an error
        raise RuntimeError(f"{event.process_name} failed; its message is above")
    return Shutdown(reason="the replay has ended")


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A bag, or anything else that `dbow-loop play` reads."),
            DeclareLaunchArgument(
                "topic", default_value="", description="Its image topics, if it has several."
            ),
            DeclareLaunchArgument("rate", default_value="", description="Frames a second, to restamp them."),
            DeclareLaunchArgument(
                "delay", default_value="4", description="Seconds for subscribers to connect."
            ),
            RegisterEventHandler(OnProcessExit(on_exit=stop)),
            IncludeLaunchDescription(PythonLaunchDescriptionSource(str(NODE_LAUNCH))),
            # DDS may take one round of announcements, 3 s, to introduce the node to a running back end,
            # and a short bag would be over by then.
            TimerAction(period=LaunchConfiguration("delay"), actions=[OpaqueFunction(function=start_player)]),
        ]
    )
