<?xml version="1.0"?>
<package format="3">
  <name>kanedge</name>
  <version>0.4.0</version>
  <description>Segments a robot's camera frames and records disease severity for a field survey.</description>
  <maintainer email="maintainers@example.org">kanedge maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- The kanedge Python library is not a rosdep key. docs/ros.md says how to install it. -->
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>kanedge_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
