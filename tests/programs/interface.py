"""Prints each public name of the package `agui`, with its parameters if it has any."""

import inspect
import json
from importlib import import_module


def parameters(value):
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return []
    return [[p.name, p.kind.name, p.default is p.empty] for p in found]


def is_ours(value):
    return str(getattr(value, "__module__", "")).partition(".")[0] == "agui"


names = {}
MODULES = "models client server server.middleware server.testing payloads runs openai protobuf"
for path in "agui", *(f"agui.{name}" for name in MODULES.split()):
    module = import_module(path)
    exported = getattr(module, "__all__", None)
    for name in exported or set(vars(module)) & set(import_module("agui").__all__):
        value = getattr(module, name)
        names[f"{path}.{name}"] = parameters(value) if is_ours(value) else []
        for base in filter(is_ours, value.__mro__ if isinstance(value, type) else ()):
            if not base.__name__.startswith("_") and base.__name__ in (exported or ()):
                names[f"{path}.{name} is a {base.__name__}"] = []
            members = {*vars(base), *vars(base).get("__dataclass_fields__", ())}
            for member in (m for m in members if not m.startswith("_")):
                found = getattr(value, member, None)
                is_method = inspect.isfunction(found)
                names[f"{path}.{name}.{member}"] = (
                    parameters(found) if is_method else []
                )
print(json.dumps(names))
