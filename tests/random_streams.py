"""Makes interleaved streams of every event family at random, legal or not.

It stays clear of the cases in which this package departs from the TypeScript client
on purpose; docs/specification.md lists them.
"""

from dataclasses import dataclass, field

from tests.helpers import ERROR, FINISH, START, caller, event, message, result

_FAMILIES = {
    "TEXT_MESSAGE": ("messageId", "CONTENT"),
    "REASONING_MESSAGE": ("messageId", "CONTENT"),
    "TOOL_CALL": ("toolCallId", "ARGS"),
    "REASONING": ("messageId", None),
}


@dataclass
class Case:
    messages: list
    state: object
    events: list = field(default_factory=list)


def random_case(rng, legal):
    maker = _Maker(rng)
    case = Case(maker.messages(), {"n": 0, "list": [1, 2]})
    for _ in range(rng.choice([1, 1, 2, 3])):
        case.events += maker.run()
    for _ in range(0 if legal else rng.choice([1, 1, 2])):
        _damage(rng, case.events)
    return case


def _damage(rng, events):
    index = rng.randrange(len(events) - 1 or 1)
    victim, action = events[index], rng.random()
    if action < 0.25 and len(events) > 2:
        del events[index]
    elif action < 0.45:
        events.insert(rng.randrange(len(events)), victim)
    elif action < 0.65:
        events[index] = {**victim, "subagentRunId": rng.choice(["s1", "s2", None])}
    elif action < 0.85:
        dropped = rng.choice(list(victim))
        events[index] = {key: value for key, value in victim.items() if key != dropped}
    else:
        events[index] = {**victim, rng.choice(list(victim)): rng.choice([5, None, []])}


class _Maker:
    def __init__(self, rng):
        self.rng = rng
        self.count = 0

    def chance(self, probability):
        return self.rng.random() < probability

    def fresh(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def some(self, prefix):
        return f"{prefix}{self.rng.randrange(4)}"

    def optional(self, **fields):
        return {key: value for key, value in fields.items() if self.chance(0.3)}

    def metadata(self):
        return self.optional(
            metadata={self.some("k"): self.rng.choice([1, None, {"a": [1]}])}
        )

    def messages(self):
        makers = [
            lambda: message(
                self.some("m"), self.rng.choice(["user", "assistant", "reasoning"])
            ),
            lambda: message(self.some("m"), content=[{"type": "text", "text": "x"}]),
            lambda: caller(
                self.some("m"), *{self.some("c"): 0 for _ in "12"}, arguments="old"
            ),
            lambda: message(self.some("t"), "tool", toolCallId=self.some("c")),
            lambda: message(self.some("t"), "tool", toolCallId=self.some("c")),
            lambda: message(self.some("a"), "activity", {"n": 0}, activityType="plan"),
        ]
        return [
            self.rng.choice(makers)() | self.metadata()
            for _ in range(self.rng.randrange(7))
        ]

    def run(self):
        self.open, self.owners, self.subagents, self.calls = {}, {}, [], set()
        echo = {"threadId": "t", "runId": "r", "messages": self.messages()}
        events = [START | self.optional(input=echo)]
        steps = [self.open_item] * 4 + [self.go_on] * 6 + [self.close_item] * 3
        steps += [
            self.chunks,
            self.chunks,
            self.result,
            self.result,
            self.state,
            self.state,
        ]
        steps += [
            self.activity,
            self.activity,
            self.snapshot,
            self.subagent,
            self.step,
            self.other,
        ]
        for _ in range(self.rng.randrange(30)):
            events += self.rng.choice(steps)()
        if self.chance(0.15):
            return [*events, ERROR]
        while self.open:
            events += self.close_item()
        interrupt = {"type": "interrupt", "interrupts": [{"id": "i", "reason": "why"}]}
        outcome = self.rng.choice(
            [{"type": "success"}, {"type": "cancelled"}, interrupt]
        )
        return [
            *events,
            FINISH | self.optional(outcome=outcome, usage=[{"inputTokens": 1}]),
        ]

    def tag(self):
        return self.optional(
            subagentRunId=self.rng.choice(["s1", "s2", *self.subagents])
        )

    def open_item(self):
        family = self.rng.choice(list(_FAMILIES))
        key, middle = _FAMILIES[family]
        item = self.some("c" if family == "TOOL_CALL" else self.rng.choice("mmmmma"))
        if (family, item) in self.open or item in self.calls:
            return []
        fields = {"role": "reasoning"} if family == "REASONING_MESSAGE" else {}
        if family == "TEXT_MESSAGE":
            fields = self.optional(role="user", name="N")
        elif family == "TOOL_CALL":
            self.calls.add(item)
            fields = {"toolCallName": self.some("tool")}
            fields |= self.optional(
                parentMessageId=self.rng.choice([self.some("m"), ""])
            )
        tag = self.owners.setdefault(item, self.tag() if self.chance(0.3) else {})
        follower = {key: item} | (tag if self.chance(0.5) else {})
        self.open[family, item] = (
            middle and event(f"{family}_{middle}", **follower),
            event(f"{family}_END", **follower),
        )
        return [
            event(f"{family}_START", **{key: item}, **fields, **tag, **self.metadata())
        ]

    def go_on(self):
        middles = [middle for middle, _ in self.open.values() if middle]
        delta = self.rng.choice(["a", "", "é\u2028", "\U0001f642"])
        return (
            [self.rng.choice(middles) | {"delta": delta} | self.metadata()]
            if middles
            else []
        )

    def close_item(self):
        if not self.open:
            return []
        return [self.open.pop(self.rng.choice(list(self.open)))[1] | self.metadata()]

    def chunks(self):
        family = self.rng.choice(["TEXT_MESSAGE", "REASONING_MESSAGE", "TOOL_CALL"])
        identity = {_FAMILIES[family][0]: self.fresh("chunked"), **self.tag()}
        opener = {"toolCallName": "tool"} if family == "TOOL_CALL" else {}
        events = [
            event(f"{family}_CHUNK", **identity, **opener, **self.optional(delta="1"))
        ]
        for _ in range(self.rng.randrange(4)):
            repeated = {
                key: value for key, value in identity.items() if self.chance(0.7)
            }
            extra = self.optional(rawEvent=1) | self.metadata()
            events.append(
                event(
                    f"{family}_CHUNK", **repeated, **self.optional(delta="2"), **extra
                )
            )
            events += self.other() if self.chance(0.05) else []
        return events

    def result(self):
        content = self.rng.choice(["ok", [{"type": "text", "text": "x"}]])
        message_id = self.some(self.rng.choice("tttm"))
        return [result(message_id, self.some("c"), content, **self.metadata())]

    def operations(self):
        def operation():
            op = self.rng.choice(
                ["add", "add", "replace", "remove", "test", "copy", "new"]
            )
            path = self.rng.choice(["/n", "/k", "/list/0", "/none/k"])
            if op == "copy":
                return {"op": op, "from": "/n", "path": "/k"}
            return {
                "op": op,
                "path": path,
                "value": self.rng.choice([0, None, {"a": []}]),
            }

        return [operation() for _ in range(self.rng.randrange(3))]

    def state(self):
        if self.chance(0.2):
            return [
                event(
                    "STATE_SNAPSHOT",
                    snapshot={"n": self.count, "list": [[]]},
                    **self.tag(),
                )
            ]
        return [event("STATE_DELTA", delta=self.operations(), **self.tag())]

    def activity(self):
        fields = {
            "messageId": self.some(self.rng.choice("aaaam")),
            "activityType": self.some("kind"),
        }
        if self.chance(0.5):
            return [
                event(
                    "ACTIVITY_DELTA",
                    patch=self.operations(),
                    **fields,
                    **self.metadata(),
                )
            ]
        fields |= self.optional(replace=self.chance(0.3)) | self.tag() | self.metadata()
        return [
            event("ACTIVITY_SNAPSHOT", content={"n": self.count, "list": [0]}, **fields)
        ]

    def snapshot(self):
        return [event("MESSAGES_SNAPSHOT", messages=self.messages())]

    def subagent(self):
        parent = (
            self.optional(parentSubagentRunId=self.subagents[-1])
            if self.subagents
            else {}
        )
        self.subagents.append(tag := self.fresh("sub"))
        ends = [event("SUBAGENT_FINISHED"), event("SUBAGENT_ERROR", message="no")]
        self.open["SUBAGENT", tag] = None, self.rng.choice(ends) | {
            "subagentRunId": tag
        }
        return [event("SUBAGENT_STARTED", subagentRunId=tag, name="helper", **parent)]

    def step(self):
        fields = {"stepName": self.some("step"), **self.tag()}
        if ("STEP", str(fields)) in self.open:
            return []
        self.open["STEP", str(fields)] = None, event("STEP_FINISHED", **fields)
        return [event("STEP_STARTED", **fields)]

    def other(self):
        subtype, prefix = self.rng.choice(
            [("message", "m"), ("message", "a"), ("tool-call", "c")]
        )
        options = [
            event(
                "REASONING_ENCRYPTED_VALUE",
                subtype=subtype,
                entityId=self.some(prefix),
                encryptedValue=self.fresh("x"),
            ),
            event("RAW", event=None, newField=1),
            event("CUSTOM", name="n", value=[1], **self.tag()),
            event("NEW_EVENT"),
        ]
        return [self.rng.choice(options)]
