"""The samples in the manual run, print what it says, and pass mypy."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from agui_codegen._config import load_options
from agui_codegen._debug.findings import REMEDIES
from agui_codegen._diff.changes import PAYLOAD_BREAKS
from tests.building import EXTRAS, once, package_files, write_files
from tests.helpers import PAYLOADS_CONFIG, ROOT, python
from tests.servers import notes_agent

PAGES = {
    p.name: p.read_text("utf-8")
    for p in [
        ROOT / "README.md",
        ROOT / "CHANGELOG.md",
        *sorted(ROOT.glob("docs/*.md")),
    ]
}
WALK = "walkthrough.md"


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```$", PAGES[page], re.MULTILINE | re.DOTALL
    )


def pages_with(language):
    return [page for page in PAGES if blocks(page, language) and page != WALK]


def shell(script, cwd):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    return subprocess.run(
        ["sh", "-ec", script],
        cwd=cwd,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )


def assert_console_is_true(block, cwd):
    command, _, expected = block.removeprefix("$ ").partition("\n")
    assert shell(command, cwd).stdout == expected


@pytest.fixture(scope="module")
def project(common_folder):
    """A folder with the examples, and a package that has every feature."""

    def make(folder):
        shutil.copytree(ROOT / "examples", folder / "examples")
        # Each page has a state of its own, which that payload would refuse.
        config = folder / PAYLOADS_CONFIG.relative_to(ROOT)
        config.write_text(re.sub(r"(?m)^state = .*\n", "", config.read_text()))
        files = package_files(config=config, backend="pydantic", extras=EXTRAS)
        write_files(folder / "agui", files)

    return once(common_folder, "manual", make)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with notes_agent(tmp_path_factory.mktemp("notes")) as (_, address):
        yield address


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_samples(project, address, page):
    script = "\n".join(blocks(page, "python")).replace("127.0.0.1:8000", address)
    done = python("-c", script, cwd=project)
    assert (done.stderr, done.stdout) == ("", "".join(blocks(page, "text")))


@pytest.mark.parametrize("page", pages_with("console"))
def test_console_samples(page):
    for block in blocks(page, "console"):
        assert_console_is_true(block, ROOT)


def take_the_walk(folder):
    """Do each step as written, in order. Each Python sample is a program of its own."""
    shutil.copytree(ROOT / "examples", folder / "examples", dirs_exist_ok=True)
    outputs = blocks(WALK, "text")
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", PAGES[WALK]):
        if language == "sh":
            done = shell(f"{block}pwd", folder)
            assert done.returncode == 0, done.stdout + done.stderr
            folder = done.stdout.splitlines()[-1]  # A `cd` holds for the later steps.
        elif language == "console":
            assert_console_is_true(block, folder)
        elif language == "python":
            done = python("-c", block, cwd=folder)
            assert (done.stderr, done.stdout) == ("", outputs.pop(0))
    assert outputs == []


def test_the_walk_works_as_written(common_folder):
    assert (once(common_folder, "walk", take_the_walk) / "fork.json").exists()


def test_python_samples_pass_mypy(project, common_folder, tmp_path):
    shutil.copytree(project / "agui", tmp_path / "agui")
    samples = {
        f"page_{page.removesuffix('.md')}.py": "\n".join(blocks(page, "python"))
        for page in pages_with("python")
    }
    # The walk ends with a package of its own, which has the event that it added.
    walk = once(common_folder, "walk", take_the_walk)
    shutil.copytree(walk / "agui", tmp_path / "fork")
    for step, block in enumerate(blocks(WALK, "python")):
        samples[f"walk_{step}.py"] = block.replace("import agui", "import fork as agui")
    write_files(tmp_path, samples)
    # Other tests check the packages themselves.
    options = "--strict", "--follow-imports=silent"
    # The clone has the generator, and may have an `agui` from the README's command.
    path = os.pathsep.join(map(str, [tmp_path, ROOT]))
    done = python("-m", "mypy", *options, *samples, cwd=tmp_path, MYPYPATH=path)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", pages_with("toml"))
def test_configuration_samples(tmp_path, page):
    for block in blocks(page, "toml"):
        (tmp_path / "pyproject.toml").write_text(block)
        options = load_options(tmp_path / "pyproject.toml")
        assert options.out or options.packages or options.payloads, tomllib.loads(block)


def test_every_code_is_documented():
    for page, codes in ("schemas.md", PAYLOAD_BREAKS), ("debugging.md", REMEDIES):
        assert [code for code in codes if f"`{code}`" not in PAGES[page]] == []


def test_links_lead_somewhere():
    for page in (
        *ROOT.glob("*.md"),
        *ROOT.glob("docs/*.md"),
        ROOT / "benchmarks/README.md",
    ):
        text = page.read_text("utf-8")
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            path = page.parent / (target or page.name)
            assert path.exists(), (page, target)
            linked = path.read_text("utf-8") if anchor else ""
            headings = re.findall(r"^#+ (.*)", linked, re.MULTILINE)
            assert not anchor or anchor in [
                re.sub("[.,]", "", h).lower().replace(" ", "-") for h in headings
            ], (page, anchor)
