"""Names for places: classifiers on the encoders, and a map at a glance."""
