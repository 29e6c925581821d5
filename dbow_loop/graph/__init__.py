"""The back end: a pose graph over odometry and metric loops, and localisation in its map."""
