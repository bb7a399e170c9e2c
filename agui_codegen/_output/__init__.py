"""Puts a built package on disk, or compares it with what is there."""
