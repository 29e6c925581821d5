"""From ROS messages to frames, for the node and for bags alike."""
