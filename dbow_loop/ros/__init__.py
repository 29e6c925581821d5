"""The ROS 2 node and its player: the only code that imports rclpy."""
