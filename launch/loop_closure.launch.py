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
    "image_transport": "raw, compressed or zstd",
    "all_frames": "true if every image is a keyframe",
    "localization": "true to query the map without adding to it",
    "pose_frame": "camera or body",
    "optimize": "false to leave the odometry uncorrected",
    "planar": "true for a robot on level ground",
    "publish_tf": "true to publish the transform from map to odom",
}
TEXT_ARGUMENTS = {
    "map": "the map file to create or continue",
    "cameras": "the names of several cameras",
    "calibration": "a ROS camera.yaml",
    "mounting": "the optical frame in the odometry's body, as x y z qx qy qz qw",
    "map_frame": "the frame_id of the corrected poses",
    "label_model": "a model that names places",
}
TOPIC_ARGUMENTS = {  # with the node's own name for each
    "image": ("image", "The camera's images."),
    "features": ("features", "A front end's features, in place of images."),
    "camera_info": ("camera_info", "The camera's calibration, if it is not beside the images."),
    "depth": ("depth", "Registered depth; compressed if the name ends in /compressedDepth or /zstd."),
    "right": ("right/image", "The other image of a stereo pair."),
    "right_camera_info": ("right/camera_info", "Its calibration, if it is not beside it."),
    "odom": ("odom", "Odometry."),
    "trigger": ("trigger", "A SLAM system's own keyframes: Header, PoseStamped or Odometry."),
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
    ).updated({name: arguments[name] for name in TEXT_ARGUMENTS if arguments[name]})
    # With several cameras, a relative topic is each camera's own and an absolute one is shared.
    remappings = [
        (prefix + role, topic if topic.startswith(("/", "~")) else prefix + topic)
        for prefix in config.camera_prefixes
        for name, (role, _) in TOPIC_ARGUMENTS.items()
        if (topic := arguments[name])
    ]
    node = Node(
        package="dbow_loop",
        executable="loop_node",
        namespace=arguments["namespace"] or None,
        parameters=[asdict(config)],
        remappings=remappings,
        output="screen",
    )
    return [SetLaunchConfiguration("dbow_loop_node", full_name), node]  # the name is for replay.launch.py


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value="", description=description)
                for name, (_, description) in TOPIC_ARGUMENTS.items()
            ),
            DeclareLaunchArgument("namespace", default_value="", description="The node's namespace."),
            DeclareLaunchArgument("params_file", default_value=str(DEFAULTS), description="Parameter file."),
            *(
                DeclareLaunchArgument(name, default_value="", description=f"Over params_file: {values}.")
                for name, values in (PARAMETER_ARGUMENTS | TEXT_ARGUMENTS).items()
            ),
            OpaqueFunction(function=start_node),
        ]
    )
