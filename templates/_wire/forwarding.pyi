"""The package gets `forwarding_client.py` if it has the client, or else `forwarding.py`."""

from .forwarding_client import *
