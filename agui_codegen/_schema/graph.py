"""Orders definitions by what they depend on."""

from collections.abc import Iterable, Mapping


def dependency_order(
    dependencies: Mapping[str, Iterable[str]],
) -> tuple[list[str], set[tuple[str, str]]]:
    """Return the names, each after what it needs, and the edges that close a cycle."""
    order: list[str] = []
    cycle_edges: set[tuple[str, str]] = set()
    finished: dict[str, bool] = {}
    # Iterative, since a chain of definitions can be longer than Python's stack.
    for start in dependencies:
        if start in finished:
            continue
        finished[start] = False
        stack = [(start, iter(dependencies[start]))]
        while stack:
            name, remaining = stack[-1]
            needed = next(remaining, None)
            if needed is None:
                stack.pop()
                finished[name] = True
                order.append(name)
            elif needed not in finished and needed in dependencies:
                finished[needed] = False
                stack.append((needed, iter(dependencies[needed])))
            elif finished.get(needed) is False:
                cycle_edges.add((name, needed))
    return order, cycle_edges
