"""Where an agent is, as the command line gives it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ..._problems import failure

_URL = re.compile(r"(https?|wss?)://", re.IGNORECASE)


@dataclass(frozen=True)
class Endpoint:
    url: str
    headers: dict[str, str]

    @property
    def name(self) -> str:
        """The URL without the parts that may hold a credential."""
        return re.sub(r"(?<=://)[^/?#]*@|[?#].*", "", self.url, flags=re.DOTALL)

    @property
    def is_websocket(self) -> bool:
        return self.url.lower().startswith("ws")


def is_url(argument: str) -> bool:
    return _URL.match(argument) is not None


def parse_endpoint(url: str, header_lines: Iterable[str]) -> Endpoint:
    if not is_url(url):
        raise failure("URL", "it has no known scheme", "start it with http(s)://")
    headers: dict[str, str] = {}
    for line in header_lines:
        name, colon, value = line.partition(":")
        if not colon:
            raise failure("--header", "it has no colon", 'write "Name: value"')
        name, value = name.strip().lower(), value.strip()
        joint = "; " if name == "cookie" else ", "
        headers[name] = headers[name] + joint + value if name in headers else value
    return Endpoint(url, headers)
