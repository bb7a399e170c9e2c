"""The JSON documents that are set whole and then patched: the state and activities."""

from typing import cast

from .. import models
from .._errors import ProtocolWarning, WarningHandler, name_type, show
from .._json import Json, JsonObject
from .._limits import Limits
from .._shapes import make
from .budget import AROUND_MESSAGE_FIELD, AROUND_STATE, Budget, sendable
from .conversation import Conversation, merge_metadata
from .patch import PatchError, apply_patch


class SharedState:
    def __init__(self, value: object, warn: WarningHandler, limits: Limits) -> None:
        self._warn = warn
        self._budget = Budget("the state", limits, AROUND_STATE)
        self.value: Json = {}
        self.has_drifted = False
        self._budget.reset(self.value)
        if value is not ... and value is not None:
            self.replace(value)

    def replace(self, value: object) -> None:
        data = sendable(value, self._budget.limits, AROUND_STATE)
        self._budget.reset(data)
        self.value, self.has_drifted = data, False

    def take_snapshot(self, event: "models.StateSnapshotEvent") -> None:
        self.replace(event.snapshot)

    def patch(self, event: "models.StateDeltaEvent") -> None:
        try:
            self.value = apply_patch(self.value, event.delta, self._budget)
        except PatchError as error:
            self.has_drifted = True
            path = f"/delta/{error.index}"
            message = (
                f"{name_type(event)} {path}: {error}; the state is unchanged, and may differ"
                " from the agent's until the next snapshot"
            )
            self._warn(ProtocolWarning("patch-failed", message, path))


class Activities:
    def __init__(self, conversation: Conversation, warn: WarningHandler) -> None:
        self._conversation = conversation
        self._history = conversation.history
        self._budget = conversation.activity_budget
        self._warn = warn

    def take_snapshot(self, event: "models.ActivitySnapshotEvent") -> None:
        metadata = self._conversation.metadata(event)
        held = self._history.by_id.get(event.message_id)
        if held is not None and event.replace is False:
            if held.role == "activity":
                merge_metadata(held, metadata)
            return
        data = sendable(event.content, self._budget.limits, AROUND_MESSAGE_FIELD)
        content = cast(JsonObject, data)
        if held is not None and held.role == "activity":
            self._budget.exchange([held.content], [content])
            activity = self._history.detached(held)
            activity.activity_type, activity.content = event.activity_type, content
        else:
            self._budget.exchange([], [content])
            activity = make(
                models.ActivityMessage,
                id=event.message_id,
                activity_type=event.activity_type,
                content=content,
            )
        activity.subagent_run_id = event.subagent_run_id
        merge_metadata(activity, metadata)
        self._conversation.carry_additions(event, activity)
        if held is None:
            self._history.append(activity)
        else:
            self._conversation.overwrite(held, activity)

    def patch(self, event: "models.ActivityDeltaEvent") -> None:
        conversation = self._conversation
        held = self._history.by_id.get(event.message_id)
        if held is None or held.role != "activity":
            conversation.skip(event, f"there is no activity {show(event.message_id)}")
            return
        metadata = conversation.metadata(event)
        activity = self._history.detached(held)
        try:
            content = apply_patch(activity.content, event.patch, self._budget, dict)
        except PatchError as error:
            path = f"/patch/{error.index}"
            message = (
                f"{name_type(event)} {path}: {error}; {show(activity.id)} is unchanged"
            )
            self._warn(ProtocolWarning("patch-failed", message, path))
        else:
            activity.activity_type = event.activity_type
            activity.content = cast(JsonObject, content)
            conversation.overwrite(held, activity)
            if activity is not held:
                merge_metadata(activity, conversation.metadata(event))
        merge_metadata(held, metadata)
