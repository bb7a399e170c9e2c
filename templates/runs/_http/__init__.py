"""The routes, and the responses that stream a run to its readers."""
