"""Where a request goes, with which headers, and what a refusal means. Free of I/O."""

import re
from collections.abc import Mapping
from traceback import format_exception
from typing import NoReturn
from urllib.parse import SplitResult, parse_qsl, unquote, urljoin, urlsplit

from ._errors import (
    ClientError,
    ConnectError,
    HTTPStatusError,
    RequestError,
    printable,
    raise_unchained,
)

_MAX_REDIRECTS = 20
_BODY_BYTES = 2000  # How much of a refusal's body is kept.
_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"(?![ \t])[\t -~\x80-\xff]*(?<![ \t])")
_SECRET_NAME = re.compile("auth|cookie|credential|key|pass|secret|session|sig|token")
# A cookie's name and a scheme such as "Bearer" are no secrets.
_SECRET_WORD = re.compile(
    r'^(?:Basic|Bearer|Token) |[^\s;,="]{1,6}=(?=[^=])|([^\s;,="]+)'
)
_LONGEST_COMMON_WORD = 6


class Route:
    """The URL and headers of one request. Its errors never quote a credential."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        query: Mapping[str, str] | None = None,
    ) -> None:
        self.query = query
        """Parameters to add to those of the URL and of the HTTP client."""
        self.headers = dict(_header(name, value) for name, value in headers.items())
        self._secrets: set[str] = set()
        self._redirects = 0
        self.move_to(url, self.headers)

    def move_to(self, url: str, headers: Mapping[str, str]) -> None:
        """Take the URL as it is sent, and note the credentials in it and in headers."""
        parts = _split(url)
        if parts is None:
            raise ConnectError(
                "cannot reach the agent: invalid host or port in the URL"
            )
        self.url, self._parts = url, parts
        password = "password", unquote(parts.password or "")
        for name, value in (*headers.items(), *parse_qsl(parts.query), password):
            if _SECRET_NAME.search(name.lower()):
                self._secrets.update(filter(None, _SECRET_WORD.findall(value)))

    def follow(self, status: int, location: str | None) -> bool:
        """Move on if the answer is a redirect. Raise if it is not one to follow."""
        if not location or not 300 <= status < 400:
            return False
        here = self._parts
        there = _split(location) and _split(urljoin(self.url, location))
        if there is None:
            raise_unchained(HTTPStatusError(status, location="an invalid URL"))
        host = there.netloc.rpartition("@")[2]
        shown = self.redact(
            SplitResult(there.scheme, host, there.path, "", "").geturl()
        )
        if status not in (307, 308) or _origin(there) != _origin(here):
            raise_unchained(HTTPStatusError(status, location=shown))
        self._redirects += 1
        if self._redirects > _MAX_REDIRECTS:
            problem = f"endless redirects to {printable(shown)}"
            raise_unchained(ConnectError(f"cannot reach the agent: {problem}"))
        there = here._replace(path=there.path, query=there.query, fragment="")
        self.move_to(there.geturl(), {})
        return True

    def relative(self, location: str) -> "Route | None":
        """Return the route to a relative URL, with our credentials, if in this origin."""
        there = _split(location) and _split(urljoin(self.url, location))
        if there is None or _origin(there) != _origin(self._parts):
            return None
        url = self._parts._replace(path=there.path).geturl()
        return Route(
            url, self.headers, dict(parse_qsl(there.query, keep_blank_values=True))
        )

    def quote(self, body: bytes) -> str:
        """Return the start of a refusal's body, which may quote the request."""
        return self.redact(body[: 2 * _BODY_BYTES].decode(errors="replace"))[
            :_BODY_BYTES
        ]

    def redact(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            pattern = re.escape(secret)
            if len(secret) <= _LONGEST_COMMON_WORD:  # It could be part of any word.
                pattern = rf"(?<![\w.]){pattern}(?!\.?\w)"
            text = re.sub(pattern, "***", text)
        return text

    def fail(self, kind: type[ClientError], what: str, cause: Exception) -> NoReturn:
        """Raise for a failure of the network, with its cause unless that has a secret."""
        detail = printable(self.redact(str(cause))) or type(cause).__name__
        error = kind(f"{what}: {detail}")
        chain = "".join(format_exception(type(cause), cause, None, limit=0))
        if self.redact(chain) != chain:
            raise_unchained(error)
        raise error from cause


def sibling(url: str, name: str) -> str:
    """Return the URL of the route `name`, given that of the route `run`."""
    parts = _split(url)
    path = parts.path.rstrip("/") if parts else ""
    if not parts or parts.scheme in ("ws", "wss") or path.split("/")[-1] != "run":
        raise RequestError(f"{name} needs an HTTP URL that ends in /run")
    return parts._replace(path=path.removesuffix("run") + name).geturl()


def raise_unusable(cause: Exception) -> NoReturn:
    """Raise for a setting that a library refused. Its message may quote a secret."""
    if isinstance(cause, ImportError):  # It names the package that a SOCKS proxy needs.
        raise_unchained(ConnectError(f"cannot reach the agent: {cause}"))
    problem = f"the URL, a header or the proxy is unusable ({type(cause).__name__})"
    raise_unchained(ConnectError(f"cannot reach the agent: {problem}"))


def _header(name: object, value: object) -> tuple[str, str]:
    if isinstance(name, bytes):
        name = name.decode("latin-1")
    if not isinstance(name, str) or not _HEADER_NAME.fullmatch(name):
        raise ConnectError("cannot send a header whose name is not an HTTP token")
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    elif not isinstance(value, str) or not value.isascii():
        raise ConnectError(f"cannot send the header {name}: expected ASCII text")
    if not _HEADER_VALUE.fullmatch(value):
        raise ConnectError(
            f"cannot send the header {name}: its value has a line break,"
            " a control character or a space at either end"
        )
    return name, value


def _split(url: str) -> SplitResult | None:
    try:
        parts = urlsplit(url)
        _origin(parts)
    except ValueError:
        return None
    return parts


def _origin(url: SplitResult) -> tuple[int | None, bytes, int | None]:
    """Count ws as http and wss as https, since a handshake is an HTTP request."""
    default = _DEFAULT_PORTS.get(url.scheme)
    port = default if url.port is None else url.port
    return default, (url.hostname or "").encode("idna"), port
