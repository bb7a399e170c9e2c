"""Where the templates, the bundled schemas and the committed package are."""

from pathlib import Path

VERSION = "0.3.0"
DEFAULT_SCHEMA = "1.0"

# A wheel has them inside the package; a checkout, beside it.
_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

TEMPLATES = _ROOT / "templates"
COMMITTED_PACKAGE = _ROOT / "generated/agui"
BUNDLED_SCHEMAS = {path.stem: path for path in sorted(_ROOT.glob("schema/*.json"))}
BUNDLED_NUMBERS = {
    version: path.with_name(f"{version}.numbers.txt")
    for version, path in BUNDLED_SCHEMAS.items()
}

OFFICIAL_URLS = {
    f"https://ag-ui.com/spec/{version}/schema.json": version
    for version in BUNDLED_SCHEMAS
}


def bundled_version(name: str) -> str | None:
    """Return the bundled version that is named, by its number or its official URL."""
    return name if name in BUNDLED_SCHEMAS else OFFICIAL_URLS.get(name)
