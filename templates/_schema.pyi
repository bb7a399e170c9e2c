"""Stands in for `_schema.py.jinja`, which has a shape for each definition."""

from ._shapes import Shape, Tagged

Event: Tagged
Message: Tagged

def __getattr__(name: str) -> Shape: ...
