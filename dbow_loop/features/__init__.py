"""Descriptions of one image."""
