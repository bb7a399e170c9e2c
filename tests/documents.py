"""Makes documents for a schema at random: valid ones, and near misses."""

import copy

ODD_VALUES = [
    None,
    True,
    False,
    0,
    1,
    1.0,
    -1,
    1.5,
    3,
    2**53,
    "",
    "a",
    "abc",
    "/a",
    "~",
    "\ud83d",
    "user",
    [],
    [1],
    ["a", "a"],
    {},
    {"a": None},
]


def instance(rng, schema, root, depth=0):
    """Return a value that is likely to be valid."""
    if not isinstance(schema, dict) or depth > 8:
        return odd(rng)
    parts = list(_parts(rng, schema, root))
    merged = {key: value for part in parts for key, value in part.items()}
    if "const" in merged:
        return merged["const"]
    if "enum" in merged:
        return rng.choice(merged["enum"])
    kind = merged.get("type", "object" if "properties" in merged else None)
    kind = rng.choice(kind) if isinstance(kind, list) else kind
    if kind == "object":
        properties = {
            k: v for part in parts for k, v in part.get("properties", {}).items()
        }
        required = {key for part in parts for key in part.get("required", ())}
        if merged.get("additionalProperties") and rng.random() < 0.5:
            properties["more"] = merged["additionalProperties"]
        keys = [
            k
            for k in {**properties, **dict.fromkeys(sorted(required))}
            if k in required or rng.random() < 0.5 - depth / 12
        ]
        return {
            key: instance(rng, properties.get(key), root, depth + 1) for key in keys
        }
    if kind == "array":
        items = [
            *merged.get("prefixItems", ()),
            *[merged.get("items")] * rng.randrange(3 - depth // 4),
        ]
        return [instance(rng, item, root, depth + 1) for item in items]
    choices = {
        "string": (
            ["", "/a", "/é/~0"]
            if "pattern" in merged
            else ["", "a", "abc", 'é\n"\U0001f642']
        ),
        "integer": [0, 1, 2, 3.0, 6],
        "number": [0, 0.5, 2, 4.5],
        "boolean": [True, False],
        "null": [None],
    }
    return rng.choice(choices[kind]) if kind else odd(rng)


def _parts(rng, schema, root):
    if not isinstance(schema, dict):
        return
    included = list(schema.get("allOf", ()))
    if "$ref" in schema:
        included.append(root["$defs"][schema["$ref"].rpartition("/")[2]])
    included += [rng.choice(schema[key]) for key in ("oneOf", "anyOf") if key in schema]
    for other in included:
        yield from _parts(rng, other, root)
    yield schema


def odd(rng):
    return copy.deepcopy(rng.choice(ODD_VALUES))


def mutated(rng, document):
    """Return a copy with one value removed, replaced or added, at any depth."""
    if not isinstance(document, dict | list) or not document:
        return odd(rng)
    document = copy.copy(document)
    key = rng.choice(
        list(document) if isinstance(document, dict) else range(len(document))
    )
    action = rng.random()
    if action < 0.2:
        del document[key]
    elif action < 0.35 and isinstance(document, dict):
        document[
            rng.choice(["extra", "timestamp", "rawEvent", "metadata", "role", "-type"])
        ] = odd(rng)
    elif action < 0.5:
        document[key] = odd(rng)
    else:
        document[key] = mutated(rng, document[key])
    return document
