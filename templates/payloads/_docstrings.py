"""Reads the parameters of a tool from a docstring in Google, NumPy or Sphinx style."""

import re
from typing import Any

_HEADING = re.compile(r"\n+(\w[\w ]*:)\n+(?= )")


def read_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """Return the description without its parameters, and what it says of each."""
    if "\n" not in docstring:
        return docstring, {}
    try:
        import griffe  # Here, since it takes longer than the whole package.
    except ImportError as error:
        raise ImportError("its docstring is read by griffelib; install that") from error
    # griffe wants a blank line above a heading, and none below.
    parsed = griffe.Docstring(_HEADING.sub(r"\n\n\1\n", docstring))
    # Its own guess at the style misses a docstring that ends in its only `:param`.
    for style in griffe.Parser.google, griffe.Parser.numpy, griffe.Parser.sphinx:
        description, notes = _parts(griffe.parse(parsed, style, warnings=False))
        if notes:
            return description, notes
    return docstring, {}


def _parts(sections: list[Any]) -> tuple[str, dict[str, str]]:
    texts, notes = list[str](), dict[str, str]()
    for section in sections:
        match section.kind.value:
            case "text":
                texts.append(section.value)
            case "admonition":
                texts.append(f"{section.title}: {section.value.description}")
            case "examples":
                texts += ["Examples:", *(text for _, text in section.value)]
            case "parameters" | "other parameters":
                notes |= {it.name: it.description for it in section.value}
            case _:
                pass  # What a function returns and raises is for its Python callers.
    return "\n\n".join(texts), notes
