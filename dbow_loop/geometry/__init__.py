"""Matching two keyframes, their two-view geometry, and their relative pose."""
