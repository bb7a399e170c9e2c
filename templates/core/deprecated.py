"""What AG-UI 1.0 retired, and older adapters still import."""

from typing import Literal, Self

from pydantic import model_validator

from .._sdk_model import GeneratedBaseModel

__all__ = ["BinaryInputContent"]


class BinaryInputContent(GeneratedBaseModel):
    """A media part of AG-UI 0.x. No message takes it."""

    type: Literal["binary"] = "binary"
    mime_type: str
    id: str | None = None
    url: str | None = None
    data: str | None = None
    filename: str | None = None

    @model_validator(mode="after")
    def validate_source(self) -> Self:
        if self.id or self.url or self.data:
            return self
        raise ValueError("BinaryInputContent requires id, url, or data")
