"""From frames to keyframes: time and sessions, keyframe selection, and what is fixed to the camera."""
