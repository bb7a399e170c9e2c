"""The official JSON Schema test suite: each case is right, or its schema is refused."""

import importlib
import json
import re
import shutil
from pathlib import Path

import pytest

from agui_codegen import CodegenError
from agui_codegen._config import Payloads, Source, Sources
from agui_codegen._emit.backends import BACKENDS
from agui_codegen._emit.package import payload_modules, unicode_table
from agui_codegen._emit.payloads import plan_payloads
from tests.building import build
from tests.helpers import ROOT, SHARED, load, needs_shared, save

SUITE = SHARED / "json-schema-suite"
REFUSED_BY_NAME = r'"\$dynamicRef" is not|metaschema .* is not|json-schema\.org/draft'


def generated_state(agui, backend, file):
    """Add one schema's modules to a package, which is far quicker than a whole one."""
    sources = Sources(refs={"http://localhost:1234/": SUITE / "remotes"})
    plan = plan_payloads(Payloads(state=Source(file, "")), sources)
    writers, name = payload_modules(plan, BACKENDS[backend]), file.parent.name
    files = {path: write() for path, write in writers.items()}
    folder = Path(agui.__file__).parent
    (folder / name).mkdir()
    if plan.model.unicode_properties:
        unicode = folder / f"{name}_unicode"
        shutil.copytree(ROOT / "templates/_unicode", unicode)
        (unicode / "table.py").write_text(unicode_table([plan.model]))
        files = {
            p: t.replace("._unicode", f".{unicode.name}") for p, t in files.items()
        }
    (folder / f"{name}_models.py").write_text(files["_payload_models.py"], "utf-8")
    shapes = files["payloads/_schema.py"].replace("_payload_models", f"{name}_models")
    (folder / name / "__init__.py").write_text(shapes, "utf-8")
    importlib.invalidate_caches()
    module = importlib.import_module(f"{agui.__name__}.{name}")
    return getattr(module.models, plan.all[0].cls)


@needs_shared
@pytest.mark.every_backend
def test_the_suite(tmp_path, backend):
    agui = build(tmp_path, backend=backend)
    for name in "_keyword_rules.py", "_further_shapes.py":
        shutil.copy(ROOT / "templates" / name, Path(agui.__file__).parent / name)
    right, wrong = 0, []
    for path in sorted(SUITE.glob("draft2020-12/*.json")):
        for index, group in enumerate(load(path)):
            folder = tmp_path / f"{path.stem.replace('-', '_')}_{index}"
            folder.mkdir()
            try:
                state = generated_state(
                    agui, backend, save(folder / "s.json", group["schema"])
                )
            except CodegenError as error:
                if not re.search(REFUSED_BY_NAME, str(error)):
                    wrong.append((folder.name, str(error)))
                continue
            for case in group["tests"]:
                try:
                    agui.encode(agui.decode(state, json.dumps(case["data"])))
                    is_valid = True
                except agui.DecodeError:
                    is_valid = False
                right += is_valid == case["valid"]
                if is_valid != case["valid"]:
                    wrong.append((folder.name, case["description"]))
    assert wrong == []
    assert right == 1244
