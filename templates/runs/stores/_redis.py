"""A store for many hosts: Redis or Valkey Streams, through redis-py.

A thread is a hash and a stream. An entry of the stream is a batch of events, whose id is
the run's number and then its last event's. A sorted set has an owner's threads, by when
they expire. Scripts keep each step atomic, and go by the server's clock.
"""


from ._store import StoreError


class RedisStore:
    def __init__(self, url: str, *, prefix: str = "agui") -> None:
        raise StoreError("RedisStore does not have format 2 yet")
