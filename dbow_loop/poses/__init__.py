"""Relative poses of two keyframes, and how sure they are."""
