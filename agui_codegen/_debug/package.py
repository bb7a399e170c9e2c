"""The commands' one way into a generated package, so that they judge as it would.

Which package that is depends on the project's schema, and is known only at run time.
So each class here takes a package's name, and mypy reads the committed one in its place.

An event is `Any` wherever code goes by its `type`, since a fork may lack its class.
"""

# To mypy, "X as X" is an export.
# ruff: noqa: PLC0414

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:  # For annotations, here and in the other modules.
    from generated import agui as agui
    from generated.agui._framing import Framer as Framer
    from generated.agui.client import AsyncClient as AsyncClient
    from generated.agui.client._route import Route as Route
    from templates.payloads._carried import Carried as Carried

    Thread: TypeAlias = agui.ThreadView | AsyncClient

MAX_BYTES = 1024 * 1024 * 1024
"""The size of a recording, or of a request."""


class Package:
    """What the commands use of a package's root.

    `import_with_protobuf` returns the name of a package that has that binding too.
    """

    def __init__(
        self, name: str, has_payloads: bool, import_with_protobuf: Callable[[], str]
    ) -> None:
        if TYPE_CHECKING:
            from generated import agui as root
            from generated.agui import _framing as framing
            from generated.agui import _json as json
        else:
            root = import_module(name)
            json = import_module("._json", name)
            framing = import_module("._framing", name)
        self._name = name
        self._import_with_protobuf = import_with_protobuf
        self._framer = framing.Framer

        self.version = root.PROTOCOL_VERSION
        self.event_types = {kind.value for kind in root.EventType}
        self.limits = root.Limits()
        self.payloads = Payloads(name) if has_payloads else None

        self.decode_event = root.decode_event
        self.decode_input = root.decode_input
        self.load_json = json.load_json
        self.to_wire = root.to_wire

        self.Consumer = root.Consumer
        self.Reducer = root.Reducer
        self.Verifier = root.Verifier

        self.AguiError = root.AguiError
        self.DecodeError = root.DecodeError
        self.LimitError = root.LimitError
        self.SequenceError = root.SequenceError
        self.TruncatedStreamError = root.TruncatedStreamError

    @cached_property
    def client(self) -> Client:
        return Client(self._name)

    @cached_property
    def protobuf(self) -> Protobuf:
        return Protobuf(self._import_with_protobuf())

    def new_framer(self) -> Framer:
        """Return what the package's consumer cuts server-sent events with."""
        return self._framer(MAX_BYTES)

    def read_request(
        self, text: str, on_warning: Callable[[agui.ProtocolWarning], None]
    ) -> agui.RunAgentInput:
        """Decode a request that a run can start from. Raises `AguiError`."""
        request = self.decode_input(text, on_warning=on_warning)
        self.Reducer(*start_of(request))  # It has limits of its own.
        return request


def start_of(request: agui.RunAgentInput | None) -> tuple[list[agui.Message], object]:
    """Return the messages and the state that a run starts from. A fork may have no state."""
    return request.messages if request else [], getattr(request, "state", None)


class Payloads:
    """A package's payloads. The committed one has none, so mypy reads their templates."""

    def __init__(self, name: str) -> None:
        if TYPE_CHECKING:
            from templates.payloads import _carried as carried
            from templates.payloads import _table as table
        else:
            carried = import_module(".payloads._carried", name)
            table = import_module(".payloads._table", name)
        self.carried_by = carried.carried_by
        self.by_kind_and_name = table.PAYLOADS


class Protobuf:
    def __init__(self, name: str) -> None:
        if TYPE_CHECKING:
            from generated import agui as root
            from generated.agui.protobuf import _events as events
        else:
            root = import_module(name)
            events = import_module(".protobuf._events", name)
        self.as_wire = events.as_wire
        self.limits = root.Limits()
        self.AguiError = root.AguiError


class Client:
    def __init__(self, name: str) -> None:
        if TYPE_CHECKING:
            from generated.agui import client
            from generated.agui.client import _route as route
        else:
            client = import_module(".client", name)
            route = import_module(".client._route", name)

        class OpeningClient(client.AsyncClient):
            first_fields: Mapping[str, object] = {}
            """What only the first request is to have, such as its run id."""

            def _request(self, *arguments: Any) -> agui.RunAgentInput:
                fields, self.first_fields = self.first_fields, {}
                return super()._request(*arguments).model_copy(update=fields)

        self.AsyncClient = OpeningClient
        self.Route = route.Route

        self.approve = client.approve
        self.cancel = client.cancel
        self.deny = client.deny
        self.resolve = client.resolve
        self.tool_error = client.tool_error

        self.ClientError = client.ClientError
        self.HTTPStatusError = client.HTTPStatusError
