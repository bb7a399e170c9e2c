"""One of the application's own types, as the backend's library reads and describes it.

It is imported at its first use, so that its module may import this package.
"""

from collections.abc import Generator
from contextlib import contextmanager
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from .._errors import DecodeError, ProtocolWarning, WarningHandler, escape
from .._json import Json, child_path, dump_json
from .._second_pass import as_json
from ._adapter import LIBRARY, REFUSALS, Adapter, faults_of
from ._two_way_schema import Description, Schema, two_way_schema, without_marks

_Steps = list[str | int]


class OwnType:
    """A type that cannot be used raises `TypeError`, with its name and the remedy."""

    def __init__(self, name: str, reference: str) -> None:
        self.name = name
        self.reference = reference

    def load(self, data: Json, warn: WarningHandler | None = None) -> Any:
        """With `warn`, unknown fields are left out. Raises `DecodeError`."""
        return self._load(data, warn)[0]

    def dump(self, value: Any) -> Any:
        """Raises one of `REFUSALS`."""
        return self.adapter.dump(value)

    def as_read(self, data: Json) -> Json:
        """Return what is written for data that was read and not changed."""
        return as_json(self.dump(self.load(data, lambda warning: None)))

    def known_part(self, data: Json) -> Json:
        """Return data without the fields that a closed class refuses."""
        _, unknown = self._load(data, lambda warning: None)
        known = as_json(data) if unknown else data
        for steps in unknown:
            _remove(known, steps)
        return known

    def schema(self) -> Schema:
        """Return what the bundle has. If it cannot be written, that is how it is read."""
        two_way, description = self._described
        if description.unwritable:
            return self.schema_as_read()
        self._refuse(description.unreadable + description.unstated)
        return _with_type_at_root(without_marks(two_way))

    def schema_as_read(self) -> Schema:
        self._refuse(self.description.unreadable)
        return _with_type_at_root(without_marks(self.description.read))

    def check_writable(self) -> None:
        """Refuse the type unless what is read can be written back."""
        self._refuse(self.description.unwritable)

    @property
    def description(self) -> Description:
        return self._described[1]

    @cached_property
    def cls(self) -> type | None:
        """The class of each typed value, unless those are dicts, lists or of a union."""
        kind: Any = self._type
        is_class = isinstance(kind, type) and not issubclass(kind, dict)
        return self._type if is_class else None

    @cached_property
    def adapter(self) -> Adapter:
        kind = self._type
        with self._explained():
            return Adapter(kind)

    @cached_property
    def _target(self) -> Any:
        with self._explained():
            return resolve_name(self.reference)

    @property
    def _type(self) -> Any:
        return self._target

    @cached_property
    def _described(self) -> tuple[Schema, Description]:
        """Making the schema finds further problems, so the two come together."""
        adapter = self.adapter
        with self._explained():
            description = adapter.describe()
            return two_way_schema(description), description

    def _load(
        self, data: Json, warn: WarningHandler | None
    ) -> tuple[Any, list[_Steps]]:
        """Return the value, and the way to each unknown field that was left out."""
        adapter, given, unknown = self.adapter, data, list[_Steps]()
        while True:
            try:
                return adapter.load(dump_json(data)), unknown
            except REFUSALS as error:
                faults = faults_of(error, data)
            data = as_json(data) if data is given else data  # The caller's stays whole.
            for steps, problem, is_unknown in faults:
                # A model that forbids extras would refuse what it has written itself.
                is_computed = is_unknown and steps[-1] in self.description.computed_keys
                if is_computed and _remove(data, steps):
                    continue
                path = "".join(child_path("", step) for step in steps)
                message = f"{self.name} {escape(path)}".rstrip()
                message += f": {escape(problem)}"
                if not (warn and is_unknown and _remove(data, steps)):
                    code = "unknown-field" if is_unknown else "invalid-value"
                    raise DecodeError(message, code=code, path=path)
                unknown.append(steps)
                warn(ProtocolWarning("unknown-field", f"{message}; removed", path))

    def _refuse(self, problems: list[str]) -> None:
        if problems:
            raise self._refusal(problems[0])

    def _refusal(self, problem: object) -> TypeError:
        return TypeError(
            f"{self.reference} cannot be the payload of {self.name}, which this"
            f" package reads with {LIBRARY}: {problem}"
        )

    @contextmanager
    def _explained(self) -> Generator[None, None, None]:
        try:
            yield
        except (*REFUSALS, ImportError, AttributeError, NameError) as error:
            raise self._refusal(error) from error


def _with_type_at_root(schema: Schema) -> Schema:
    """Put the type itself in place of a reference to it, as forms and models need."""
    definitions = schema.pop("$defs", {})
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        is_recursive = dump_json(reference) in dump_json(definitions)
        schema |= definitions[name] if is_recursive else definitions.pop(name)
    return {**schema, "$defs": definitions} if definitions else schema


def _remove(data: Any, steps: _Steps) -> bool:
    """It may not be there, if a validator reshaped the data before it was judged."""
    try:
        for step in steps[:-1]:
            data = data[step]
        del data[steps[-1]]
    except (LookupError, TypeError):
        return False
    return True
