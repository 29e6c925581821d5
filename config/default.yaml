# The defaults. Written by `make parameters` from dbow_loop/config.py.
/**:
  ros__parameters:
    # Message type of the image topic.
    image_transport: "raw"

    # Frames that may wait in the node; more are dropped.
    queue_size: 30

    # Make every frame a keyframe, for input that is keyframes already.
    all_frames: false

    # Vocabulary file; empty for the one that ships.
    vocabulary: ""

    # Image whose black pixels are ignored; scaled to each frame.
    mask: ""

    # ORB features per keyframe.
    features: 1000

    # Larger images are reduced to this area.
    working_pixels: 307200

    # Seconds before a keyframe can close a loop.
    min_age: 10.0

    # Score that a loop needs; higher is safer.
    min_score: 1.0
