"""Calls a store as a worker does, but makes each write twice."""

import json
from math import inf
from uuid import uuid4

from tests.helpers import submodule

FIRST_PAGE = inf, ""


class Driver:
    def __init__(self, agui, store):
        self.api = submodule(agui, "runs.stores._store")
        self.store = store

    async def __aenter__(self):
        return self

    async def __aexit__(self, *error):
        await self.store.aclose()

    async def twice(self, method, *arguments):
        await getattr(self.store, method)(*arguments)
        return await getattr(self.store, method)(*arguments)

    def key(self, thread="t", owner="ann"):
        return self.api.ThreadKey(
            self.api.digest(owner), self.api.digest(owner, thread)
        )

    async def claim(self, thread="t", owner="ann", agent="x", lease=60, **fields):
        api, key, token = self.api, self.key(thread, owner), uuid4().hex
        previous = await self.store.thread(key)
        number = previous.run.number + 1 if previous else 1
        return api.Claim(
            key=key,
            previous=previous,
            run=api.RunRecord(number, token, lease_left=lease),
            run_key=api.digest(token),
            agent=api.digest(agent),
            label=json.dumps({"id": thread, "runId": token}).encode(),
            name=None,
            checkpoint=b"before " + token.encode(),
            pieces={},
        )._replace(**fields)

    async def begin(self, **options):
        claim = await self.claim(**options)
        assert await self.twice("claim", claim)
        return claim

    def batch(self, after, *events, phase="RUNNING", lease=60, **fields):
        batch = self.api.Batch(after, events, self.api.Phase[phase], lease, None, {})
        return batch._replace(**fields)

    async def append(self, claim, after, *events, **options):
        batch = self.batch(after, *events, **options)
        return await self.twice("append", claim.key, claim.run, batch)

    async def turn(self, event=b"event", **options):
        claim = await self.begin(**options)
        await self.append(claim, 0, event, phase="FREE", lease=0)
        return claim

    async def batches(self, claim, after=0):
        return (await self.store.read(claim.key, claim.run, after))[1]

    async def listed(
        self, owner="ann", agent=None, is_archived=False, before=FIRST_PAGE, limit=100
    ):
        whose = self.api.digest(owner), agent and self.api.digest(agent)
        return self.ids(await self.store.threads(*whose, is_archived, before, limit))

    def ids(self, threads):
        return [json.loads(thread.label)["id"] for thread in threads]
