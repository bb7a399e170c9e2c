"""The JSON Schema keywords that are understood, by what they do."""

CONTAINERS = ("$defs", "definitions")
UNIONS = ("oneOf", "anyOf")

HOLD_ONE = (
    "items",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "not",
)
HOLD_LIST = ("allOf", *UNIONS, "prefixItems")
HOLD_NAMED = ("properties", *CONTAINERS)

LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")

CONSTRAINTS = {
    "string": ("minLength", "maxLength", "pattern"),
    "number": (
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
    ),
    "array": ("minItems", "maxItems", "uniqueItems"),
    "object": ("minProperties", "maxProperties"),
}
ALL_CONSTRAINTS = frozenset(key for keys in CONSTRAINTS.values() for key in keys)

STRUCTURE = frozenset({*HOLD_ONE, "prefixItems", "properties", "required"}) - {"not"}
ASSERTIONS = ALL_CONSTRAINTS | STRUCTURE | {"type", "const", "enum", "not", *UNIONS}
FLAT_ASSERTIONS = ASSERTIONS - {*HOLD_ONE, *HOLD_LIST, *HOLD_NAMED}

ANNOTATIONS = frozenset(
    {
        *("$schema", "$id", "$anchor", "$comment", *CONTAINERS),
        *("title", "description", "default", "examples", "deprecated"),
        *("readOnly", "writeOnly", "format", "discriminator"),
        *("contentEncoding", "contentMediaType", "contentSchema"),
    }
)
UNDERSTOOD = ASSERTIONS | ANNOTATIONS | {"$ref", "allOf"}

UNSUPPORTED = frozenset(
    {
        *(
            "if",
            "then",
            "else",
            "dependentRequired",
            "dependentSchemas",
            "dependencies",
        ),
        *(
            "contains",
            "minContains",
            "maxContains",
            "unevaluatedItems",
            "additionalItems",
        ),
        *("patternProperties", "$dynamicRef", "$dynamicAnchor", "$vocabulary"),
        *("$recursiveRef", "$recursiveAnchor"),
    }
)
