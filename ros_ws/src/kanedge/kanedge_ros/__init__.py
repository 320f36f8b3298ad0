"""The ROS 2 shell over the kanedge library."""
