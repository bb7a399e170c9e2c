"""The JSON Schema keywords that are understood, by what they do."""

CONTAINERS = ("$defs", "definitions")
UNIONS = ("oneOf", "anyOf")

HOLD_ONE = (
    *("items", "additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("not", "if", "then", "else", "contains", "unevaluatedItems"),
)
HOLD_LIST = ("allOf", *UNIONS, "prefixItems")
HOLD_NAMED = ("properties", "patternProperties", "dependentSchemas", *CONTAINERS)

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

UNTYPED = {
    "any": ("not", "if", "then", "else"),
    "array": ("contains", "minContains", "maxContains", "unevaluatedItems"),
    "object": ("patternProperties", "dependentRequired", "dependentSchemas"),
}
"""Those that no Python type can express, by what they apply to. They become rules."""

STRUCTURE = frozenset(
    {
        *("items", "prefixItems", "properties", "required", "propertyNames"),
        *("additionalProperties", "unevaluatedProperties"),
        *UNTYPED["array"],
        *UNTYPED["object"],
    }
)
ASSERTIONS = (
    ALL_CONSTRAINTS | STRUCTURE | {"type", "const", "enum", *UNIONS, *UNTYPED["any"]}
)
FLAT_ASSERTIONS = ASSERTIONS - {*HOLD_ONE, *HOLD_LIST, *HOLD_NAMED}

ANNOTATIONS = frozenset(
    {
        *("$schema", "$id", "$anchor", "$dynamicAnchor", "$recursiveAnchor"),
        *("$comment", "$vocabulary", *CONTAINERS),
        *("title", "description", "default", "examples", "deprecated"),
        *("readOnly", "writeOnly", "format", "discriminator", "tsType"),
        *("contentEncoding", "contentMediaType", "contentSchema"),
    }
)
UNDERSTOOD = ASSERTIONS | ANNOTATIONS | {"$ref", "allOf"}

OPENAPI_NOTES = frozenset({"example", "externalDocs", "xml"})
"""They are passed over without a warning, and left out of a bundle."""

UNSUPPORTED = frozenset({"$dynamicRef", "$recursiveRef"})
