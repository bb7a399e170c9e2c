"""The names that the official SDK has beside those of the schema."""

# The official SDK's names for the values of a field.
FIELD_ALIASES = {
    "ReasoningMessageRole": ("ReasoningMessageStartEvent", "role"),
    "ResumeStatus": ("ResumeEntry", "status"),
}

# Earlier names that the official SDK still has, so that its users' imports work.
FORMER_NAMES = {
    "SubAgentInfo": "SubagentInfo",
    **{f"{m}InputPart": f"{m}Part" for m in ("Image", "Audio", "Video", "Document")},
    "InputContent": "ContentPart",
    "InputContentPart": "ContentPart",
    "InputContentSource": "PartSource",
    "InputContentDataSource": "DataSource",
    "InputContentUrlSource": "UrlSource",
    **{
        f"{m}InputContent": f"{m}Part"
        for m in ("Text", "Image", "Audio", "Video", "Document")
    },
}
