"""Compiles the writers, which serve every backend."""

from collections.abc import Iterator

from ..._schema.model import Field, Tagging
from ..source import literal
from .functions import Compiler

_WIDTH = 72


class WriterCompiler(Compiler):
    """Keys and constants are plain words, so they stand in f-strings as they are."""

    verb = "write"

    def base(self, name: str, fields: list[Field]) -> Iterator[str]:
        yield f"def _{self.function(name)}(value: models.{name}) -> str:"
        yield '    text = ""'
        for field in fields:
            yield from self._if_present(name, field)
        yield "    return text"

    def record(self, name: str, fields: list[Field]) -> Iterator[str]:
        yield f"def {self.function(name)}(value: models.{name}) -> str:"
        if faults := list(self._faults(name, fields)):
            yield f"    if {' or '.join(faults)}:"
            yield "        raise Mismatch"
        # Each member is written after a comma, which the first must lose.
        is_first_known = bool(fields) and fields[0].required
        *runs, (last, _) = self._runs(name, fields)
        first = runs[0][0] if runs else last
        if is_first_known:
            first[0] = "{{" + first[0].removeprefix(",")
        for index, (pieces, optional) in enumerate(runs):
            if pieces or not index:
                yield f"    text {'+=' if index else '='} {_f_string(pieces)}"
            yield from self._if_present(name, optional)
        if is_first_known:
            yield f"    return {_f_string([*['{text}'] * bool(runs), *last, '}}'])}"
            return
        if last or not runs:
            yield f"    text {'+=' if runs else '='} {_f_string(last)}"
        yield '    return f"{{{text[1:]}}}"'

    def _runs(
        self, name: str, fields: list[Field]
    ) -> list[tuple[list[str], Field | None]]:
        """Return what is always written, cut at each optional field that follows it."""
        shared = [field.key for field in self.coverage.shared(name)]
        runs: list[tuple[list[str], Field | None]] = []
        pieces: list[str] = []
        for field in fields:
            if field.key in shared[:1]:
                pieces.append(f"{{_{self.function(self.layout.parents[name])}(value)}}")
            elif field.required:
                pieces.append(self._member(name, field))
            elif field.key not in shared:
                runs.append((pieces, field))
                pieces = []
        return [*runs, (pieces, None)]

    def _if_present(self, name: str, field: Field | None) -> Iterator[str]:
        if field:
            yield f"    if value.{field.attribute} is not None:"
            yield f"        text += {_f_string([self._member(name, field)])}"

    def _faults(self, name: str, fields: list[Field]) -> Iterator[str]:
        if name in self.coverage.lone:
            yield f"type(value) is not models.{name}"
        for field in fields:
            if constant := self.model.constant(field):
                yield f"value.{field.attribute} != {literal(constant.values[0])}"
        if (record := self.model.record(name)) and record.is_open:
            yield "value.extra_members"

    def _member(self, name: str, field: Field) -> str:
        if constant := self.model.constant(field):
            return f',"{field.key}":"{constant.values[0]}"'
        expression = self.field(name, field, f"value.{field.attribute}")
        return f',"{field.key}":{{{expression}}}'

    def union(self, name: str, tagging: Tagging) -> Iterator[str]:
        entries = map(self._entry, tagging.classes.values())
        yield f"{self.table(name)}: _Writers = {{{', '.join(entries)}}}"
        if name != "Event":
            yield f"def {self.function(name)}(value: models.{name}) -> str:"
            yield f"    return {self.table(name)}[type(value)](value)"

    def ending(self) -> Iterator[str]:
        unions = self.coverage.unions
        listed = {cls for union in unions.values() for cls in union.classes.values()}
        entries = [f"**{self.table(name)}" for name in unions]
        entries += [
            self._entry(cls) for cls in self.coverage.classes if cls not in listed
        ]
        yield f"WRITERS: _Writers = {{{', '.join(entries)}}}"

    def _entry(self, name: str) -> str:
        return f"models.{name}: {self.function(name)}"


def _f_string(pieces: list[str]) -> str:
    """Join pieces as one string, on as many lines as they need."""
    lines = [""]
    for piece in pieces:
        if lines[-1] and len(piece) > len("}}") and len(lines[-1] + piece) > _WIDTH:
            lines.append("")
        lines[-1] += piece
    return f"({' '.join(map(_quoted, lines))})" if lines[1:] else _quoted(lines[0])


def _quoted(line: str) -> str:
    if "{" in line.replace("{{", ""):
        return f"f'{line}'"
    return "'" + line.replace("{{", "{").replace("}}", "}") + "'"
