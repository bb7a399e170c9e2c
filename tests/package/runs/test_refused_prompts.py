"""What an agent refuses leaves nothing in the store."""

import asyncio

from tests.helpers import message
from tests.package.runs.storing import Driver
from tests.package.runs.tabs import RUN, Obedient, Tab
from tests.package.runs.test_routes import ask, host


def test_a_long_prompt_that_the_agent_refuses_is_not_kept(agui, runs, open_store):
    async def claim(claim):
        claims.append(claim)
        return await type(store).claim(store, claim)

    async def stored_pieces():
        digests = [digest for one in claims for digest in one.pieces]
        async with Driver(agui, open_store()) as other:
            return b"".join((await other.store.pieces(claims[0].key, digests)).values())

    store, claims = open_store(), []
    store.claim = claim
    kept, secret = (
        " ".join(f"{w}{n}" for n in range(9000)) for w in ("kept", "secret")
    )
    with host(runs, Obedient(agui), store) as http:
        tab = Tab(agui, http)
        tab.send(kept)
        prompts = message("p", content=kept + secret), message("q", content="refuse")
        assert http.post(RUN, json=ask("r", "t", *prompts)).status_code == 429
        pieces = asyncio.run(stored_pieces())
        assert b"kept5000" in pieces and b"secret" not in pieces
        assert tab.reloaded().shows == [kept, f"re {kept}"]
