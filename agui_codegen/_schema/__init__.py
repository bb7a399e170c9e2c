"""Reads a JSON Schema into a model of the protocol."""
