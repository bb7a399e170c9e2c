"""The ways in which talking to an agent can fail."""

from typing import NoReturn

from .._errors import AguiError, TruncatedStreamError


class ClientError(AguiError):
    """Base of the client's own errors."""


class RequestError(ClientError):
    """The run does not fit the thread: it leaves an interrupt unanswered, say."""

    code = "invalid-request"


class ConnectError(ClientError):
    """The server could not be reached, or the URL, a header or a proxy is unusable."""

    code = "connect-failed"


class HTTPStatusError(ClientError):
    """The server refused the run."""

    code = "http-status"

    def __init__(
        self, status: int, body: str = "", location: str = "", retry_after: str = ""
    ) -> None:
        detail = printable(body)
        if location:
            detail = (
                f"a redirect to {printable(location)}"
                " (only a 307 or 308 within the origin is followed)"
            )
        elif status == 422 and "protocolVersion" in body:
            detail += " (for an old server, pass send_protocol_version=False)"
        super().__init__(f"expected a stream, got HTTP {status}: {detail}")
        self.args = status, body
        self.status = status
        self.body = body
        """The start of the response's body."""
        self.location = location
        """Where a redirect led, without credentials or query; else empty."""
        self.retry_after = retry_after
        """The response's Retry-After header; else empty."""


class ContentTypeError(ClientError):
    """The server answered with something other than an event stream."""

    code = "wrong-content-type"


class ClientTimeoutError(ClientError, TimeoutError):
    """The server was silent for longer than the timeout."""

    code = "timeout"


class ConnectionLostError(ClientError, TruncatedStreamError):
    """The connection broke before the stream had ended."""

    code = "connection-lost"


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text[:500])


def raise_unchained(error: AguiError) -> NoReturn:
    """Raise with no link to the error being handled, which `from None` only hides."""
    try:
        raise error from None
    finally:
        error.__context__ = None
