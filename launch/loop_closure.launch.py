"""Start the loop-closure node."""

from dataclasses import asdict
from pathlib import Path

from launch.actions import DeclareLaunchArgument, OpaqueFunction, SetLaunchConfiguration
from launch_ros.actions import Node
from launch_ros.utilities import make_namespace_absolute, prefix_namespace

from dbow_loop.parameter_file import NODE_NAME, load_config
from launch import Action, LaunchContext, LaunchDescription

DEFAULTS = Path(__file__).parent.parent / "config" / "default.yaml"
PARAMETER_ARGUMENTS = {
    "image_transport": "raw or compressed",
    "all_frames": "true if every image is a keyframe",
}


def start_node(context: LaunchContext) -> list[Action]:
    arguments = context.launch_configurations
    namespace = prefix_namespace(arguments.get("ros_namespace"), arguments["namespace"] or None)
    full_name = make_namespace_absolute(prefix_namespace(namespace, NODE_NAME))
    # ROS would silently ignore a missing file, or one written for another name or namespace.
    config = load_config(
        Path(arguments["params_file"]).expanduser(),
        [f"{name}:={arguments[name]}" for name in PARAMETER_ARGUMENTS if arguments[name]],
        full_name,
    )
    node = Node(
        package="dbow_loop",
        executable="loop_node",
        namespace=arguments["namespace"] or None,
        parameters=[asdict(config)],
        remappings=[("image", arguments["image"])],
        output="screen",
    )
    return [SetLaunchConfiguration("dbow_loop_node", full_name), node]  # the name is for replay.launch.py


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("image", default_value="image", description="The camera's image topic."),
            DeclareLaunchArgument("namespace", default_value="", description="The node's namespace."),
            DeclareLaunchArgument("params_file", default_value=str(DEFAULTS), description="Parameter file."),
            *(
                DeclareLaunchArgument(name, default_value="", description=f"Over params_file: {values}.")
                for name, values in PARAMETER_ARGUMENTS.items()
            ),
            OpaqueFunction(function=start_node),
        ]
    )
