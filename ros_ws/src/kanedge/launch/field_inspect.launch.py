"""Starts `field_inspect`. An argument that is given overrides the parameter file."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

CONFIG = Path(get_package_share_directory("kanedge")) / "config"
PARAMETERS = {
    "model": "A shipped model's name or a bundle folder. Otherwise leaf.",
    "image_topic": "Of Image or CompressedImage. Otherwise /camera/image_raw.",
    "source": "In place of image_topic: a file, folder, bag, camera number, stream URL, or demo.",
    "mqtt_url": "mqtt://HOST:1883 or mqtts://HOST:8883. Otherwise results wait in the outbox.",
    "robot_id": "Otherwise the host's name and a digest of its hardware.",
    "gps_topic": "Of NavSatFix. Otherwise /fix.",
    "odom_topic": "Of Odometry, for where there is no fix. Otherwise /odom.",
}
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")


def nodes(context: LaunchContext) -> list[Node]:
    arguments = context.launch_configurations
    parameter_file = Path(arguments["params_file"]).expanduser()
    if not parameter_file.is_file():  # launch would go on without it.
        raise FileNotFoundError(f"params_file: no such file: {parameter_file}")
    given = {
        name: ParameterValue(LaunchConfiguration(name), value_type=str)
        for name in PARAMETERS
        if arguments[name]
    }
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
                DeclareLaunchArgument(name, default_value="", description=text)
                for name, text in PARAMETERS.items()
            ),
            DeclareLaunchArgument(
                "params_file",
                default_value=str(CONFIG / "field_inspect.yaml"),
                description="The node's other settings.",
            ),
            DeclareLaunchArgument("rviz", default_value="false", description="Show the overlay."),
            OpaqueFunction(function=nodes),
        ]
    )
