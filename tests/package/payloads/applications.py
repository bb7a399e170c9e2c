"""An application that has its own types, and the package that was generated for it."""

import importlib
import sys
from uuid import uuid4

from tests.building import package_files, write_files


def application(folder, config, models, backend):
    """Import it. "APP" in the configuration stands for its name."""
    name = f"app_{uuid4().hex}"
    config = f'[tool.agui-codegen]\nbackend = "{backend}"\n{config}'
    (folder / "pyproject.toml").write_text(config.replace("APP", name))
    files = package_files(config=folder / "pyproject.toml", extras=["server"])
    write_files(folder / name / "agui", files)
    write_files(folder / name, {"__init__.py": "", "models.py": models})
    sys.path.insert(0, str(folder))
    for module in "models", "agui.payloads", "agui.server.testing":
        importlib.import_module(f"{name}.{module}")
    sys.path.remove(str(folder))
    sys.modules[name].project = folder
    return sys.modules[name]


def writer(app, state=None, **fields):
    body = {"threadId": "t", "runId": "r", "messages": [], **fields}
    body |= {} if state is None else {"state": state}
    return app.agui.server.RunWriter(app.agui.decode_input(body))
