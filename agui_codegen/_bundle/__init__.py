"""Puts a protocol and its payloads into one JSON Schema."""
