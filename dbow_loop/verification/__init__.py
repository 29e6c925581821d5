"""The checks between a candidate and a loop."""
