"""The ways in which talking to an agent can fail."""

from ._errors import AguiError, TruncatedStreamError, show

BODY_BYTES = 2000
"""How much of a refusal's body is kept."""


class ClientError(AguiError):
    """Base of the client's own errors."""


class RequestError(ClientError):
    """The run does not fit the thread: it leaves an interrupt unanswered, say."""

    code = "invalid-request"


class ConnectError(ClientError):
    """The server could not be reached."""

    code = "connect-failed"


class HTTPStatusError(ClientError):
    """The server refused the run."""

    code = "http-status"

    def __init__(self, status: int, body: str = "") -> None:
        start = "".join(c if c.isprintable() else " " for c in body[:500])
        hint = ""
        if status == 422 and "protocolVersion" in body:
            hint = " (for an old server, pass send_protocol_version=False)"
        super().__init__(f"expected a stream, got HTTP {status}: {start}{hint}")
        self.args = status, body
        self.status = status
        self.body = body
        """The start of the response's body."""


class ContentTypeError(ClientError):
    """The server answered with something other than an event stream."""

    code = "wrong-content-type"


class ClientTimeoutError(ClientError, TimeoutError):
    """The server was silent for longer than the timeout."""

    code = "timeout"


class ConnectionLostError(ClientError, TruncatedStreamError):
    """The connection broke before the stream had ended."""

    code = "connection-lost"


def wrong_content_type(content_type: str, body: str) -> ContentTypeError:
    return ContentTypeError(
        f"expected text/event-stream, got {show(content_type)} starting {show(body)}"
    )
