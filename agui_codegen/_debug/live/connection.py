"""Makes the HTTP client of a command."""

from collections.abc import Callable
from typing import TypeVar

import httpx

from ..._problems import failure

_Client = TypeVar("_Client", bound=httpx.Client | httpx.AsyncClient)


def new_client(make: Callable[..., _Client], silence: float | None) -> _Client:
    try:
        return make(timeout=httpx.Timeout(silence, connect=min(10, silence or 10)))
    except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
        # Its own words may quote a proxy's password.
        problem = f"its proxy or certificates are unusable ({type(error).__name__})"
        remedy = "check the *_PROXY and SSL_CERT_* variables"
        raise failure("the environment", problem, remedy) from None
