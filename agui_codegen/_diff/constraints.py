"""Tells a tighter constraint from a looser one."""

import math
from collections.abc import Iterator
from fractions import Fraction

from .._problems import quote
from .._schema.keywords import LOWER_BOUNDS, UPPER_BOUNDS
from .._schema.model import Constraints


def constraint_changes(
    old: Constraints, new: Constraints, is_integer: bool = False
) -> Iterator[tuple[str, str]]:
    """Yield a code and a message for each constraint that means something else now."""
    tighter: dict[tuple[str, ...], bool] = {}
    for keywords, sign in (LOWER_BOUNDS, 1), (UPPER_BOUNDS, -1):
        before, after = (_bound(c, keywords, sign, is_integer) for c in (old, new))
        if before != after:
            tighter[keywords] = after > before
    if set(old.get("pattern", ())) != set(new.get("pattern", ())):
        tighter[("pattern",)] = not set(new.get("pattern", ())) <= set(
            old.get("pattern", ())
        )
    if old.get("multipleOf") != new.get("multipleOf"):
        steps = [Fraction(str(step)) for step in old.get("multipleOf", ())]
        tighter[("multipleOf",)] = any(
            all(held % Fraction(str(step)) for held in steps)
            for step in new.get("multipleOf", ())
        )
    if old.get("uniqueItems") != new.get("uniqueItems"):
        tighter[("uniqueItems",)] = "uniqueItems" in new
    for changed, is_tighter in tighter.items():
        code = "constraint-tightened" if is_tighter else "constraint-loosened"
        yield code, f"{_stated(old, changed)} became {_stated(new, changed)}"


def _bound(
    constraints: Constraints, keywords: tuple[str, ...], sign: int, is_integer: bool
) -> tuple[float, bool]:
    """Return the bound in force, such that a tighter one compares as greater."""
    bounds = [(-math.inf, False)]
    for keyword in keywords:
        if keyword in constraints:
            value, is_exclusive = sign * constraints[keyword], keyword.startswith(
                "exclusive"
            )
            if is_integer:
                value = math.floor(value) + 1 if is_exclusive else math.ceil(value)
            bounds.append((value, is_exclusive and not is_integer))
    return max(bounds)


def _stated(constraints: Constraints, keywords: tuple[str, ...]) -> str:
    stated = [
        f"{keyword} {quote(value)}"
        for keyword in keywords
        if keyword in constraints
        for held in [constraints[keyword]]
        for value in (held if isinstance(held, tuple) else [held])
    ]
    return " and ".join(stated) or "no constraint"
