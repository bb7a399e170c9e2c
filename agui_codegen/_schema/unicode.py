r"""The characters that ECMAScript's `\p{...}` and `\P{...}` stand for.

They come from the tables of `regex`, which is pinned. Python's own change with its version.
"""

import re
import sys
from functools import cache

import regex

ESCAPE = re.compile(r"\\[pP]\{[A-Za-z0-9_]+(?:=[A-Za-z0-9_]+)?\}")

_KEYS = ("General_Category", "gc", "Script", "sc", "Script_Extensions", "scx")
_SETS = {"Any": r"[\s\S]", "ASCII": r"[\x00-\x7f]", "Assigned": r"\P{gc=Cn}"}
# `regex` has more, such as Alnum and Word, on whose meaning other engines disagree.
_BINARY = """
    ASCII_Hex_Digit AHex Alphabetic Alpha Bidi_Control Bidi_C Bidi_Mirrored Bidi_M
    Case_Ignorable CI Cased Changes_When_Casefolded CWCF Changes_When_Casemapped CWCM
    Changes_When_Lowercased CWL Changes_When_Titlecased CWT Changes_When_Uppercased CWU
    Dash Default_Ignorable_Code_Point DI Deprecated Dep Diacritic Dia Emoji
    Emoji_Component EComp Emoji_Modifier EMod Emoji_Modifier_Base EBase
    Emoji_Presentation EPres Extended_Pictographic ExtPict Extender Ext Grapheme_Base
    Gr_Base Grapheme_Extend Gr_Ext Hex_Digit Hex IDS_Binary_Operator IDSB
    IDS_Trinary_Operator IDST ID_Continue IDC ID_Start IDS Ideographic Ideo Join_Control
    Join_C Logical_Order_Exception LOE Lowercase Lower Math Noncharacter_Code_Point NChar
    Pattern_Syntax Pat_Syn Pattern_White_Space Pat_WS Quotation_Mark QMark Radical
    Regional_Indicator RI Sentence_Terminal STerm Soft_Dotted SD Terminal_Punctuation Term
    Unified_Ideograph UIdeo Uppercase Upper Variation_Selector VS White_Space WSpace space
    XID_Continue XIDC XID_Start XIDS
"""


@cache
def ranges(escape: str) -> tuple[str, ...]:
    """Return an escape's characters as the ranges of a class. Raises ValueError."""
    members = _in_regex(escape[3:-1])
    runs = f"{members}+" if escape[1] == "p" else f"[^{members}]+"
    spans = (run.span() for run in regex.finditer(runs, _all_characters(), regex.V1))
    return tuple(
        "-".join(map(_spelt, sorted({start, end - 1}))) for start, end in spans
    )


def _in_regex(name: str) -> str:
    if name in _SETS:
        return _SETS[name]
    key, _, value = name.rpartition("=")
    if name in _BINARY.split():
        key, value = name, "Yes"
    elif not key:
        key = "gc"
    if (key in _KEYS or key == name) and _is_known(key, value):
        return rf"\p{{{key}={value}}}"
    if _is_known("Script", name):
        raise ValueError(rf"a script is written \p{{Script={name}}}")
    raise ValueError(f"the Unicode property {name} is unknown")


def _is_known(key: str, value: str) -> bool:
    try:
        return "=" not in value and bool(regex.compile(rf"\p{{{key}={value}}}"))
    except regex.error:
        return False


@cache
def _all_characters() -> str:
    return "".join(map(chr, range(sys.maxunicode + 1)))


def _spelt(code: int) -> str:
    return rf"\u{code:04x}" if code <= 0xFFFF else rf"\U{code:08x}"
