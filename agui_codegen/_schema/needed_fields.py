"""The definitions and fields that the templates' code needs a schema to have.

A part or a feature needs only those that it lists in `uses`, and any in `relies_on`.
"""

# Each field is "name:kind", or just "name" for a string; "?" marks an optional one.
# A kind is a JSON type, "map", "any", "text" (a string, among others) or a definition,
# with "[]" for an array of it.
_TAGGED = "subagentRunId? metadata?:map"
_DELTA = f"delta rawEvent?:any {_TAGGED}"
_CHUNK = f"delta? rawEvent?:any {_TAGGED}"
_MESSAGE = f"id role {_TAGGED}"
EVENTS = {
    "RunStarted": "threadId runId parentRunId? protocolVersion? input?:RunAgentInput",
    "RunFinished": "threadId runId result?:any outcome?:object usage?:array",
    "RunError": "message code? usage?:array",
    "StepStarted": "stepName subagentRunId?",
    "StepFinished": "stepName subagentRunId?",
    "TextMessageStart": f"messageId role? name? {_TAGGED}",
    "TextMessageContent": f"messageId {_DELTA}",
    "TextMessageEnd": f"messageId {_TAGGED}",
    "TextMessageChunk": f"messageId? role? name? {_CHUNK}",
    "ToolCallStart": f"toolCallId toolCallName parentMessageId? {_TAGGED}",
    "ToolCallArgs": f"toolCallId {_DELTA}",
    "ToolCallEnd": f"toolCallId {_TAGGED}",
    "ToolCallChunk": f"toolCallId? toolCallName? parentMessageId? {_CHUNK}",
    "ToolCallResult": f"messageId toolCallId content:any {_TAGGED}",
    "ReasoningStart": "messageId subagentRunId?",
    "ReasoningEnd": "messageId subagentRunId?",
    "ReasoningMessageStart": f"messageId {_TAGGED}",
    "ReasoningMessageContent": f"messageId {_DELTA}",
    "ReasoningMessageEnd": f"messageId {_TAGGED}",
    "ReasoningMessageChunk": f"messageId? {_CHUNK}",
    "ReasoningEncryptedValue": "subtype entityId encryptedValue subagentRunId?",
    "StateSnapshot": "snapshot:any",
    "StateDelta": "delta:array",
    "MessagesSnapshot": "messages:Message[] metadata?:map",
    "ActivitySnapshot": f"messageId activityType content:map replace?:boolean {_TAGGED}",
    "ActivityDelta": f"messageId activityType patch:array {_TAGGED}",
    "SubagentStarted": (
        "subagentRunId name description? parentSubagentRunId? parentToolCallId?"
        " parentMessageId?"
    ),
    "SubagentFinished": "subagentRunId result?:any outcome?:object",
    "SubagentError": "subagentRunId message code?",
}
FIELDS = {
    **{f"{name}Event": fields for name, fields in EVENTS.items()},
    "BaseEvent": "type",
    "AssistantMessage": f"{_MESSAGE} content? toolCalls?:ToolCall[] encryptedValue?",
    "ToolMessage": f"{_MESSAGE} content:any toolCallId encryptedValue?",
    "ActivityMessage": f"{_MESSAGE} activityType content:map",
    "ReasoningMessage": f"{_MESSAGE} content encryptedValue?",
    "ToolCall": "id function:FunctionCall metadata?:map encryptedValue?",
    "FunctionCall": "name arguments",
    "RunAgentInput": "threadId runId messages:Message[]",
    "RunFinishedSuccessOutcome": "pendingToolCallIds?:string[]",
    "RunFinishedInterruptOutcome": "interrupts:Interrupt[]",
    "RunFinishedCancelledOutcome": "",
    "SubagentFinishedSuspendedOutcome": "interruptIds?:array",
    "Interrupt": "id",
    "TokenUsage": "",
    "AddOperation": "op path value:any",
    "RemoveOperation": "op path",
    "ReplaceOperation": "op path value:any",
    "MoveOperation": "op path from",
    "CopyOperation": "op path from",
    "TestOperation": "op path value:any",
}

# A part that `adapts` needs these definitions only if the schema has one of these events.
_THOUGHTS = "ReasoningMessageStart ReasoningMessageContent ReasoningMessageEnd"
DISPENSABLE = {
    "Step*": "StepStarted StepFinished",
    "TextMessageChunkEvent": "TextMessageChunk",
    "ToolCallChunkEvent": "ToolCallChunk",
    "ReasoningStartEvent": "ReasoningStart ReasoningEnd",
    "ReasoningEndEvent": "ReasoningStart ReasoningEnd",
    "ReasoningMessage*": f"{_THOUGHTS} ReasoningMessageChunk",
    "ReasoningMessageChunkEvent": "ReasoningMessageChunk",
    "ReasoningEncryptedValueEvent": "ReasoningEncryptedValue",
    "StateDeltaEvent": "StateDelta",
    "CustomEvent": "Custom",
    "Activity*": "ActivitySnapshot ActivityDelta",
    "ActivityDeltaEvent": "ActivityDelta",
    "Subagent*": "SubagentStarted SubagentFinished SubagentError",
}

# The event that each kind of payload is sent in, if a fork may drop that event.
PAYLOAD_EVENTS = {"custom": "CUSTOM", "activity": "ACTIVITY_SNAPSHOT"}

# The fields that typed answers use. They make a ResumeEntry.
ANSWER_FIELDS = {
    "Interrupt": "id reason",
    "ResumeEntry": "interruptId status payload?:any",
}

# What the reducer takes an absent field to mean, as JSON text.
DEFAULTS = {
    ("TextMessageStartEvent", "role"): '"assistant"',
    ("ActivitySnapshotEvent", "replace"): "true",
}

# The outcomes that the reducer has a status for.
OUTCOMES = {
    "RunFinishedEvent": (
        "RunFinishedSuccessOutcome",
        "RunFinishedInterruptOutcome",
        "RunFinishedCancelledOutcome",
    ),
    "SubagentFinishedEvent": (
        "SubagentFinishedSuccessOutcome",
        "SubagentFinishedSuspendedOutcome",
    ),
}

# For each chunk: the event that a first one stands for, and what that opens.
CHUNKS = {
    "TextMessageChunkEvent": ("TextMessageStartEvent", "AssistantMessage"),
    "ReasoningMessageChunkEvent": ("ReasoningMessageStartEvent", "ReasoningMessage"),
    "ToolCallChunkEvent": ("ToolCallStartEvent", "ToolCall"),
}
