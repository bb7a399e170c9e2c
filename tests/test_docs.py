"""The samples in the manual run, and print what it says."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from agui_codegen import generate
from agui_codegen._diff.changes import PAYLOAD_BREAKS
from agui_codegen._options import load_options
from agui_codegen._streams.findings import REMEDIES
from tests.helpers import PAYLOADS_CONFIG, ROOT, python
from tests.servers import notes_agent

PAGES = {
    p.name: p.read_text("utf-8")
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```$", PAGES[page], re.MULTILINE | re.DOTALL
    )


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(ROOT / "examples", folder / "examples")
    generate(
        out=folder / "agui",
        backend="pydantic",
        extras=["client", "openai", "protobuf", "runs", "server"],
        config=PAYLOADS_CONFIG,
    )
    with notes_agent(folder) as (_, address):
        yield folder, address


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_samples(project, page):
    folder, address = project
    script = "\n".join(blocks(page, "python")).replace("127.0.0.1:8000", address)
    done = python("-c", script, cwd=folder)
    assert (done.stderr, done.stdout) == ("", "".join(blocks(page, "text")))


@pytest.mark.parametrize("page", pages_with("console"))
def test_console_samples(page):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    for block in blocks(page, "console"):
        command, _, expected = block.removeprefix("$ ").partition("\n")
        done = subprocess.run(
            command,
            shell=True,
            cwd=ROOT,
            env={**os.environ, "PATH": path},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.stdout == expected


@pytest.mark.parametrize("page", pages_with("toml"))
def test_configuration_samples(tmp_path, page):
    for block in blocks(page, "toml"):
        (tmp_path / "pyproject.toml").write_text(block)
        options = load_options(tmp_path / "pyproject.toml")
        assert options.out or options.packages or options.payloads, tomllib.loads(block)


def test_every_code_is_documented():
    for page, codes in ("changes.md", PAYLOAD_BREAKS), ("debugging.md", REMEDIES):
        assert [code for code in codes if f"`{code}`" not in PAGES[page]] == []


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        folder = ROOT if page == "README.md" else ROOT / "docs"
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            path = folder / (target or page)
            assert path.exists(), (page, target)
            headings = re.findall(r"^#+ (.*)", PAGES.get(path.name, ""), re.MULTILINE)
            assert not anchor or anchor in [
                h.lower().replace(" ", "-") for h in headings
            ]
