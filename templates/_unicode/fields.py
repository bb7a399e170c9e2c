"""Has a pydantic constructor check such a pattern, and show it as the schema does."""

from typing import Any

from pydantic_core import PydanticKnownError, core_schema

from . import UnicodePattern


class Matching:
    """Stands in `Annotated`, for `Field(pattern=...)`."""

    def __init__(self, stated: str, in_python: str) -> None:
        self._stated = stated
        self._pattern = UnicodePattern(in_python)

    def _check(self, text: str) -> str:
        if self._pattern.search(text):
            return text
        raise PydanticKnownError("string_pattern_mismatch", {"pattern": self._stated})

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        inner = handler(source)
        return core_schema.no_info_after_validator_function(self._check, inner)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        return {**handler(schema), "pattern": self._stated}
