"""Finds what was changed in an object that remembers nothing of its JSON."""

from collections import Counter, defaultdict

from .._json import Json, dump_json, fingerprint


def without(keys: set[str], data: Json) -> Json:
    if keys and isinstance(data, dict):
        return {k: without(keys, v) for k, v in data.items() if k not in keys}
    if keys and isinstance(data, list):
        return [without(keys, item) for item in data]
    return data


def with_changes(held: Json, as_read: Json, new: Json) -> Json:
    """Make in `held` only the changes that lead from its typed reading to `new`."""
    if fingerprint(as_read) == fingerprint(new):
        return held
    if isinstance(held, dict) and isinstance(as_read, dict) and isinstance(new, dict):
        merged = {k: v for k, v in held.items() if k in new or k not in as_read}
        for key, value in new.items():
            if key in held and key in as_read:
                merged[key] = with_changes(held[key], as_read[key], value)
            elif key not in as_read or fingerprint(as_read[key]) != fingerprint(value):
                merged[key] = value
        return merged
    if isinstance(held, list) and isinstance(as_read, list) and isinstance(new, list):
        return (
            _items_with_changes(held, as_read, new)
            if len(held) == len(as_read)
            else new
        )
    return new


def is_part_of(data: Json, whole: Json) -> bool:
    """Tell whether data is `whole`, but for members that it leaves out."""
    if dump_json(data) == dump_json(whole):  # Unlike `==`, it tells true from 1.
        return True
    if isinstance(data, dict) and isinstance(whole, dict):
        return all(k in whole and is_part_of(it, whole[k]) for k, it in data.items())
    if isinstance(data, list) and isinstance(whole, list):
        return len(data) == len(whole) and all(map(is_part_of, data, whole))
    return False


def overlaid(data: Json, written: Json) -> Json:
    """Spell all that is known as in `written`, and keep the rest of `data`."""
    if isinstance(data, dict) and isinstance(written, dict):
        return data | {key: overlaid(data.get(key), it) for key, it in written.items()}
    if (
        isinstance(data, list)
        and isinstance(written, list)
        and len(data) == len(written)
    ):
        return list(map(overlaid, data, written))
    return written


def _items_with_changes(held: list[Json], as_read: list[Json], new: list[Json]) -> Json:
    """An item may have moved. A changed one is known by a member, or else by its place."""
    places = defaultdict[object, list[int]](list)
    for index in reversed(range(len(held))):
        for mark in fingerprint(as_read[index]), *_members(as_read[index], held[index]):
            places[mark].append(index)
    origins = [(places.get(fingerprint(item)) or [-1]).pop() for item in new]
    left = set(range(len(held))).difference(origins)
    for index, item in enumerate(new):
        if origins[index] < 0:
            alone = (places[m][0] for m in _members(item, item) if len(places[m]) == 1)
            for origin, _ in Counter(o for o in alone if o in left).most_common(1):
                origins[index] = origin
                left.remove(origin)
    items = list(new)
    for index, origin in enumerate(origins):
        if origin < 0 and index in left and len(new) == len(held):
            origin = index
        if origin >= 0:
            items[index] = with_changes(held[origin], as_read[origin], new[index])
    return items


def _members(item: Json, stated: Json) -> list[object]:
    """Return a mark for each member that is no default."""
    if not (isinstance(item, dict) and isinstance(stated, dict)):
        return []
    return [(dict, key, fingerprint(item[key])) for key in item if key in stated]
