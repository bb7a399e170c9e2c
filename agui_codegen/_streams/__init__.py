"""The commands that read a recorded stream."""
