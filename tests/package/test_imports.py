"""What a package does rests neither on the names of modules nor on the order of imports."""

import pytest

from tests.building import package_files, write_files
from tests.helpers import python

TRIP = """
from dataclasses import dataclass
from .agui import *

{own_names}

@dataclass
class Trip:
    city: str
"""
# As if an import came before the first pass's, and used a class.
BUILT_EARLY = "from . import models\nmodels.RawEvent(event=1)\n"
REFUSED = """
import agui
assert agui.decode_event('{"type":"RAW","event":1,"timestamp":12}').timestamp == 12
try:
    agui.decode_event('{"type":"RAW","event":1,"timestamp":"12"}')
except agui.DecodeError as error:
    print(error.path)
"""


@pytest.mark.every_backend
def test_the_default_package_has_few_modules_and_no_folder(backend):
    modules = [name for name in package_files(backend=backend) if name.endswith(".py")]
    assert len(modules) <= 30
    assert not any("/" in name for name in modules)


@pytest.mark.parametrize(
    "own_names", ["", "class EventType: pass\nclass BaseEvent: pass"]
)
def test_an_application_may_look_like_a_generated_package(tmp_path, own_names):
    write_files(tmp_path / "myapp/agui", package_files(only=["codec"]))
    (tmp_path / "myapp/__init__.py").write_text("from .agui import *\n")
    (tmp_path / "myapp/models.py").write_text(TRIP.format(own_names=own_names))
    program = (
        "import myapp.models as m; print(m.to_wire(m.RawEvent(event=m.Trip('Oslo'))))"
    )
    done = python("-c", program, cwd=tmp_path)
    assert "'event': {'city': 'Oslo'}" in done.stdout, done.stderr


def test_a_dispatcher_in_the_packages_folder_is_checked(agui):
    members = {"__module__": f"{agui.__name__}.mine", "on_run_start": lambda *_: None}
    with pytest.warns(UserWarning, match="did you mean on_run_started"):
        type("Mine", (agui.Dispatcher,), members)


def test_a_class_that_is_built_before_the_first_pass_is_read_exactly(tmp_path):
    files = package_files(backend="pydantic", only=["codec"])
    files["__init__.py"] = BUILT_EARLY + files["__init__.py"]
    write_files(tmp_path / "agui", files)
    done = python("-c", REFUSED, cwd=tmp_path)
    assert done.stdout == "/timestamp\n", done.stderr
