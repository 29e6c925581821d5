<?xml version="1.0"?>
<package format="3">
  <name>dbow_loop</name>
  <version>0.1.0</version>
  <description>Visual loop closure for ROS 2.</description>
  <maintainer email="maintainers@users.noreply.dbowloop.example">Dbowloop maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <exec_depend>python3-jinja2</exec_depend>
  <exec_depend>python3-joblib</exec_depend>
  <exec_depend>python3-matplotlib</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-sklearn</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-yaml</exec_depend>

  <!-- Where these three are left out, they come from pip: see docs/install.md.
       Ubuntu 24.04 has no numba, and from that release on rosdep may not call pip. -->
  <exec_depend condition="$ROS_DISTRO != jazzy and $ROS_DISTRO != kilted">python3-numba</exec_depend>
  <exec_depend condition="$ROS_DISTRO == humble">python3-rosbags-pip</exec_depend>
  <exec_depend condition="$ROS_DISTRO == humble">mcap-ros2-support</exec_depend> <!-- brings mcap -->

  <!-- GTSAM's Python module comes from pip on every distribution. Without it there are loops but no poses. -->

  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
