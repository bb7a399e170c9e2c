"""From bytes to events and back: SSE framing, retired shapes and requests."""
