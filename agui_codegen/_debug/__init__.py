"""The commands that judge or show a stream: `validate`, `replay` and `run`."""
