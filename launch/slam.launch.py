"""Start the node as the robot's SLAM or localisation: it publishes map→odom. It takes the same arguments."""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

from launch import LaunchDescription

NODE_LAUNCH = Path(__file__).parent / "loop_closure.launch.py"


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            # The first declaration of an argument gives its default.
            DeclareLaunchArgument("publish_tf", default_value="true", description="Publish map→odom."),
            IncludeLaunchDescription(PythonLaunchDescriptionSource(str(NODE_LAUNCH))),
        ]
    )
