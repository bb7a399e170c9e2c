"""The first pass: it gives the exact result quickly, or gives up with `MISMATCHES`.

It has no verdict of its own. Whatever it gives up on goes to the shapes, which say
what is wrong, or find it valid after all.
"""

from .readers import read_event
from .writers import write, write_event

__all__ = ["read_event", "write", "write_event"]
