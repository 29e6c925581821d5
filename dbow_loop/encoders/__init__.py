"""Encoders that turn a set of vectors into one vector."""
