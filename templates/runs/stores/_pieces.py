"""Stores a long text as pieces, so that one much like it costs only their difference.

A checkpoint, a snapshot and the `input` of a RUN_STARTED each hold the whole conversation, and
mostly repeat the one before. A text is cut where its own content says, so the same
stretch gives the same pieces wherever it stands. It is then stored as the list of their
digests, and a long list is cut in its turn. Each round adds one `#` in front.
"""

from collections.abc import Iterator, Mapping
from hashlib import blake2b
from zlib import crc32

_MARK = b"#"
_JOINT = b'",'
_LINE_BREAK = ord("\n")
LONG_PIECE_BYTES = 2048
_SHORT_BYTES = 512
_LEAST_PIECE_BYTES = 256
_MOST_PIECE_BYTES = 8192


def pack(text: bytes, pieces: dict[str, bytes]) -> bytes:
    """Return what to store for a text, and add the pieces that it refers to."""
    if len(text) <= LONG_PIECE_BYTES:
        return text
    marks = b""
    while len(text) > _SHORT_BYTES:
        digests: list[bytes] = []
        for piece in _cut(text):
            pieces[digest := blake2b(piece, digest_size=16).hexdigest()] = piece
            digests.append(digest.encode())
        text, marks = _JOINT.join(digests), marks + _MARK
    return marks + text


def digests_in(stored: bytes) -> list[str]:
    """Return the pieces that one round of unpacking needs: none, for a plain text."""
    return digests_listed_in(stored.lstrip(_MARK)) if stored.startswith(_MARK) else []


def digests_listed_in(piece: bytes) -> list[str]:
    """Read a piece of any round but the first, which is a part of a list."""
    return piece.decode().split(_JOINT.decode())


def rounds_in(stored: bytes) -> int:
    """Return how often a text was cut."""
    return len(stored) - len(stored.lstrip(_MARK))


def unpack_once(stored: bytes, pieces: Mapping[str, bytes]) -> bytes:
    if not (digests := digests_in(stored)):
        return stored
    marks = _MARK * (rounds_in(stored) - 1)
    return marks + _JOINT.join(pieces[digest] for digest in digests)


def has_long_piece(text: bytes) -> bool:
    """Tell whether a text has a long stretch in which it cannot be cut."""
    is_long = len(text) > LONG_PIECE_BYTES
    return is_long and max(map(len, text.split(_JOINT))) > LONG_PIECE_BYTES


def _cut(text: bytes) -> Iterator[bytes]:
    parts: list[bytes] = []
    size = 0
    *earlier, last = text.split(_JOINT)
    for part in earlier:
        # What is long, or joins two events, must not depend on what stands beside it.
        if len(part) > LONG_PIECE_BYTES or _LINE_BREAK in part:
            if parts:
                yield _JOINT.join(parts)
            yield part
            parts, size = [], 0
            continue
        parts.append(part)
        size += len(part)
        if size > _MOST_PIECE_BYTES or (
            size > _LEAST_PIECE_BYTES and not crc32(part) % 8
        ):
            yield _JOINT.join(parts)
            parts, size = [], 0
    if parts:
        yield _JOINT.join(parts)
    yield last  # As in a checkpoint, where another event follows it.
