# The defaults. Written by `make parameters` from dbow_loop/config.py.
/**:
  ros__parameters:
    # Transport of the image topic.
    image_transport: "raw"

    # Names of several cameras, as `front rear`; each prefixes its own topics.
    cameras: ""

    # Frames that may wait in the node; more are dropped.
    queue_size: 30

    # Make every frame a keyframe, for input that is keyframes already.
    all_frames: false

    # Change of view, out of 1, that makes a keyframe.
    keyframe_change: 0.35

    # Vocabulary file; empty for the one that ships.
    vocabulary: ""

    # Place model file; empty for the one that ships.
    place_model: ""

    # File from `dbow-loop labels train`; the node then names each keyframe.
    label_model: ""

    # Use the second channel, dense gradients.
    appearance: true

    # Weight words by how rare they are in this map.
    live_idf: true

    # Weight shared words by how close their descriptors are.
    hamming_weighting: true

    # Image whose black pixels are ignored; scaled to each frame.
    mask: ""

    # ORB features per keyframe.
    features: 1000

    # Larger images are reduced to this area.
    working_pixels: 307200

    # Map file, created or continued; empty for a temporary map.
    map: ""

    # Query the map without adding to it.
    localization: false

    # Active keyframes; beyond it the most redundant retire. 0 for no limit.
    max_keyframes: 0

    # Store each keyframe's full image in the map file.
    keep_images: false

    # Score that a loop needs; higher is safer.
    min_score: 1.0

    # Seconds before a keyframe can close a loop.
    min_age: 10.0

    # Report only loops that matched features confirm.
    geometric_only: false

    # New places that are verified for each keyframe.
    candidates: 4

    # Word score that a candidate needs, as a share of the recent keyframes' best.
    min_similarity: 0.1

    # Bits by which matched descriptors may differ.
    max_hamming: 64

    # Limit on a match's distance over the runner-up's.
    match_ratio: 0.9

    # Inliers that a loop with evidence `features` needs.
    min_inliers: 15

    # Calibration file of the first camera, in place of camera_info.
    calibration: ""

    # Whether images are rectified; auto says so if the topic's name has the word `rect`.
    rectification: "auto"

    # Optical frame in the odometry's body: `x y z qx qy qz qw`, or several as `frame_id=...; ...`.
    mounting: ""

    # TF frame of the odometry, where no topic gives it; empty for none.
    odom_frame: "odom"

    # TF frame of the body, for odometry from TF.
    base_frame: "base_link"

    # Give poses between optical frames or between bodies.
    pose_frame: "camera"

    # Standard deviation along each axis that the rig adds to a pose.
    rig_error_metres: 0.02

    # The same about each axis.
    rig_error_degrees: 0.5

    # A further one, as a share of the pose's translation and rotation.
    rig_error_share: 0.05

    # Share of its path by which odometry may be off; 0 turns that check off.
    max_drift: 0.1

    # Seconds by which an auxiliary input's stamp may differ.
    sync_tolerance: 0.02

    # Seconds that a frame waits for auxiliary inputs or a trigger.
    sync_wait: 2.0

    # Correct the odometry by the loops, and give the pose in the map.
    optimize: true

    # Hold the corrected poses to x, y and yaw, for a robot on level ground.
    planar: false

    # The frame_id of the corrected poses.
    map_frame: "map"

    # Publish the transform from `map_frame` to the odometry's frame.
    publish_tf: false
