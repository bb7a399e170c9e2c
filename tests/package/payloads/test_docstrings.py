"""Docstrings in each style. `.ci/versions` runs this at both ends of griffelib's range."""

import runpy

import pytest

from tests.helpers import ROOT


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    day: The first night.",
        "Parameters\n----------\nday : date\n    The first night.",
        ":param day: The first night.",
    ],
)
def test_a_parameter_leaves_the_description(section):
    module = runpy.run_path(str(ROOT / "templates/payloads/_docstrings.py"))
    found = module["read_docstring"](f"Book a room.\n\n{section}")
    assert found == ("Book a room.", {"day": "The first night."})
