"""Makes definitions at random, from all the keywords that are supported."""

KEYS = [
    "a",
    "b",
    "fooBar",
    "class",
    "copy",
    "_id",
    "1st",
    "x-y",
    'q"\\',
    "名前",
    "list",
    "field",
]


def random_definitions(rng, count):
    names = [f"Random{index}" for index in range(count)]
    # A definition may refer to any other inside an object or an array, but elsewhere
    # only to earlier ones, as it would otherwise include itself without end.
    return {
        name: _schema(rng, names[:index], names, 0) for index, name in enumerate(names)
    }


def _schema(rng, earlier, names, depth):
    def inner():
        return _schema(rng, names, names, depth + 1)

    def beside():
        return _schema(rng, earlier, names, depth + 1)

    def some(**options):
        return {key: make() for key, make in options.items() if rng.random() < 0.3}

    def small():
        return rng.randrange(3)

    def string():
        return some(
            minLength=small,
            maxLength=small,
            pattern=lambda: rng.choice(["^a", "c$|^/", "[a-c]{2}"]),
        )

    def number():
        return some(
            minimum=small,
            exclusiveMaximum=lambda: 4.5,
            maximum=lambda: 3,
            exclusiveMinimum=small,
            multipleOf=lambda: rng.choice([2, 0.5]),
        )

    def array():
        return {"items": inner()} | some(
            minItems=small,
            maxItems=small,
            uniqueItems=lambda: True,
            prefixItems=lambda: [inner()],
            contains=inner,
        )

    def record():
        keys = rng.sample(KEYS[: rng.choice([2, 99])], rng.randrange(3))
        return (
            {"properties": {key: inner() for key in keys}}
            | some(
                required=lambda: [key for key in [*keys, "a"] if rng.random() < 0.6][
                    :1
                ],
                additionalProperties=lambda: rng.choice([False, inner()]),
                maxProperties=lambda: 2,
            )
            | rng.choice([dict, dict, dependent])()
        )

    def dependent():
        return some(
            patternProperties=lambda: {rng.choice(["^a", "o"]): inner()},
            dependentRequired=lambda: {"a": ["b"]},
            dependentSchemas=lambda: {"a": beside()},
        )

    if depth > 2 or (depth and rng.random() < 0.35):
        leaves = [
            True,
            {},
            {"not": {"type": "null"}},
            *({"type": t} for t in ("string", "integer", "null", "boolean")),
        ]
        references = [
            {"$ref": f"#/$defs/{name}"}
            for name in rng.sample(earlier, min(3, len(earlier)))
        ]
        return rng.choice([*leaves, *leaves, *references, False])
    makers = [
        lambda: {"type": "string"} | string(),
        lambda: {"type": rng.choice(["integer", "number"])} | number(),
        lambda: {"type": "array"} | array(),
        lambda: {"type": "object"} | record(),
        lambda: {"type": "object"} | record(),
        lambda: {"type": ["object", "null"]} | record(),
        lambda: {
            "type": rng.sample(["string", "integer", "number", "null", "array"], 2)
        }
        | string()
        | number(),
        lambda: rng.choice([string, number, record])(),
        lambda: {"enum": rng.sample(["a", "abc", 1, 1.5, True, None], 2)} | string(),
        lambda: {"const": rng.choice(["a", 1, False, None])},
        lambda: {rng.choice(["anyOf", "oneOf"]): [beside(), beside()]}
        | some(type=lambda: "object"),
        lambda: {"allOf": [beside(), beside()]},
        lambda: {"not": beside()} | some(type=lambda: ["object", "string"]),
        lambda: {"if": beside(), "then": beside()}
        | some(**{"else": beside})
        | record(),
        lambda: {"anyOf": [record(), record()], "unevaluatedProperties": False},
        lambda: {"allOf": [{"prefixItems": [inner()]}], "unevaluatedItems": inner()},
        lambda: {"allOf": [record()], "type": "object", "unevaluatedProperties": False}
        | record(),
    ]
    return rng.choice(makers)()
