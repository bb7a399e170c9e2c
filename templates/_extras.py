"""Says what to install when a feature's library is missing."""

from collections.abc import Generator
from contextlib import contextmanager


@contextmanager
def naming_extra(extra: str, libraries: str) -> Generator[None]:
    """Wrap the imports that need the libraries of one of a project's extras."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error}. If {__package__} is installed as a project, ask for its extra:"
            f" {__package__}[{extra}]. Otherwise: pip install {libraries}",
            name=error.name,
        ) from None
