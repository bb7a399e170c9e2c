"""Stands in for `_table.py.jinja`."""

from ._payload import Payload

PAYLOADS: dict[tuple[str, str], Payload]
