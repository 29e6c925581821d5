"""Vocabulary files: ours, and those of DBoW2, DBoW3, FBoW and ORB-SLAM."""
