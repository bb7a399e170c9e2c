"""The commands that talk to a running agent: `run`, and `validate` for a URL."""
