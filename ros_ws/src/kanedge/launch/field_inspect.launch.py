"""Starts `field_inspect`. An argument that is given overrides the parameter file."""

import re
from pathlib import Path

import yaml
from ament_index_python.packages import get_package_share_directory
from kanedge_ros.spelling import misspelling
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

CONFIG = Path(get_package_share_directory("kanedge")) / "config"
DEFAULTS = yaml.safe_load((CONFIG / "field_inspect.yaml").read_text())["/**"]["ros__parameters"]
DEFAULTS["use_sim_time"] = False
DESCRIPTIONS = {
    "model": "A shipped model's name or a bundle folder. Otherwise leaf.",
    "image_topic": "Of Image or CompressedImage. Otherwise /camera/image_raw.",
    "source": "In place of image_topic: a file, folder, bag, camera number, stream URL, or demo.",
    "mqtt_url": "mqtt://HOST:1883 or mqtts://HOST:8883. Otherwise results wait in the outbox.",
    "robot_id": "Otherwise the host's name and a digest of its hardware.",
    "gps_topic": "Of NavSatFix. Otherwise /fix.",
    "odom_topic": "Of Odometry, for where there is no fix. Otherwise /odom.",
}
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")


def checked_file(name: str) -> Path:
    """launch would go on without a file that is missing, or is for another node."""
    path = Path(name).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"params_file: no such file: {path}")
    if not re.search(rb"(?m)^[^#\n]*(\bfield_inspect|\*)['\"]?\s*:", path.read_bytes()):
        raise ValueError(
            f"params_file: {path} must be UTF-8, and start with /**: or field_inspect:"
        )
    return path


def parameter(name: str, text: str) -> ParameterValue:
    if not isinstance(DEFAULTS[name], str):
        return ParameterValue(LaunchConfiguration(name))
    # launch writes 008 or 1e3 unquoted, and ROS then reads a number. The node drops the space.
    return ParameterValue(f"{text} " if text[0].isdigit() else text, value_type=str)


def nodes(context: LaunchContext) -> list[Node]:
    arguments = {name: text for name, text in context.launch_configurations.items() if text}
    if slip := misspelling(arguments, DEFAULTS):
        raise ValueError(slip)
    parameter_file = checked_file(context.launch_configurations["params_file"])
    given = {name: parameter(name, text) for name, text in arguments.items() if name in DEFAULTS}
    has_profile = any(context.environment.get(name) for name in PROFILE_VARIABLES)
    profile = {} if has_profile else {PROFILE_VARIABLES[0]: str(CONFIG / "large_frames.xml")}
    return [
        Node(
            package="kanedge",
            executable="field_inspect",
            name="field_inspect",
            parameters=[parameter_file, given],
            additional_env=profile,
            output="screen",
        ),
        Node(
            package="rviz2",
            executable="rviz2",
            arguments=["-d", str(CONFIG / "field_inspect.rviz")],
            additional_env=profile,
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
                for name in DEFAULTS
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
