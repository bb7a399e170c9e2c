"""Digests that are the same in a wheel and in a checkout, on any machine."""

import hashlib
from pathlib import Path

from .._resources import BUNDLED_NUMBERS, BUNDLED_SCHEMAS, TEMPLATES

_CODE = Path(__file__).parents[1]


def digest(data: object) -> str:
    return hashlib.sha256(ascii(data).encode()).hexdigest()


def generator_digest() -> str:
    """Digest this generator: its code, with its version, templates and schemas."""
    code = [*_CODE.glob("*.py"), *_CODE.glob("_*/**/*.py")]
    kinds = ("py", "jinja", "toml")
    templates = [path for kind in kinds for path in TEMPLATES.rglob(f"*.{kind}")]
    files = {
        **{f"code/{p.relative_to(_CODE).as_posix()}": p for p in code},
        **{f"templates/{p.relative_to(TEMPLATES).as_posix()}": p for p in templates},
        **BUNDLED_SCHEMAS,
        **{p.name: p for p in BUNDLED_NUMBERS.values()},
    }
    return digest([(name, files[name].read_text("utf-8")) for name in sorted(files)])
