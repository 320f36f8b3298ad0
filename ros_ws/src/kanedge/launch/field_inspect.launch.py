"""Starts `field_inspect`. An argument that is given overrides the parameter file."""

import atexit
from pathlib import Path
from tempfile import NamedTemporaryFile

from ament_index_python.packages import get_package_share_directory
from kanedge_ros import launching
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

CONFIG = Path(get_package_share_directory("kanedge")) / "config"
DESCRIPTIONS = {
    "model": "A shipped model's name or a bundle folder. Otherwise leaf.",
    "image_topic": "Of Image or CompressedImage. Otherwise /camera/image_raw.",
    "source": "In place of image_topic: a file, folder, bag, camera number, stream URL, or demo.",
    "mqtt_url": "mqtt://HOST:1883 or mqtts://HOST:8883. Otherwise results wait in the outbox.",
    "robot_id": "Otherwise the host's name and a digest of its hardware.",
    "gps_topic": "Of NavSatFix. Otherwise /fix.",
    "odom_topic": "Of Odometry, for where there is no fix. Otherwise /odom.",
    "namespace": "For the node, and the topics that it publishes under its name.",
    "name": "Of the node. Otherwise field_inspect.",
}


def nodes(context: LaunchContext) -> list[Node]:
    plan = launching.plan(context.launch_configurations, context.environment, CONFIG)
    # Only its owner can read it, which a command line would not ensure.
    with NamedTemporaryFile("w", encoding="utf-8", suffix=".yaml", delete=False) as file:
        file.write(plan.parameters)
    atexit.register(Path(file.name).unlink, missing_ok=True)
    return [
        Node(
            package="kanedge",
            executable="field_inspect",
            namespace=plan.namespace,
            name=plan.name,
            parameters=[file.name],
            additional_env=plan.environment,
            output="screen",
        ),
        Node(
            package="rviz2",
            executable="rviz2",
            arguments=["-d", str(CONFIG / "field_inspect.rviz")],
            remappings=plan.remappings,
            additional_env=plan.environment,
            condition=IfCondition(LaunchConfiguration("rviz")),
        ),
    ]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(
                    name, default_value="", description=DESCRIPTIONS.get(name, "See params_file.")
                )
                for name in (*launching.defaults(CONFIG), "namespace", "name")
            ),
            DeclareLaunchArgument(
                "params_file",
                default_value=str(CONFIG / "field_inspect.yaml"),
                description="Each parameter, and what it does.",
            ),
            DeclareLaunchArgument("rviz", default_value="false", description="Show the overlay."),
            OpaqueFunction(function=nodes),
        ]
    )
