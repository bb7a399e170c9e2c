"""AG-UI's binary binding: each event is a protobuf message, after four bytes of length."""

from .._framing import PROTOBUF as MEDIA_TYPE
from ._events import StreamEncoder, decode_event, encode_event, encode_frame

__all__ = [
    "MEDIA_TYPE",
    "StreamEncoder",
    "decode_event",
    "encode_event",
    "encode_frame",
]
