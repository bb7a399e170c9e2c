"""The conversation that every producer holds: two runs, each with a call to a tool."""

import json
import re
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from starlette.testclient import TestClient
from starlette.types import ASGIApp

RECORDINGS = Path(__file__).parent.parent / "recordings"


@dataclass(frozen=True)
class Turn:
    question: str
    thought: str
    stop: dict[str, object]
    answer: str

    @property
    def arguments(self) -> list[str]:
        return tokens(json.dumps(self.stop, ensure_ascii=False))


TURNS = [
    Turn(
        "Add two nights in Kyoto to my trip.",
        "The trip has no stops yet, so Kyoto comes first.",
        {"city": "Kyoto", "nights": 2, "sights": ["伏見稲荷大社", "Nishiki Market"]},
        "Kyoto is on your list, for **two nights**.\n\n- Climb Fushimi Inari early,"
        " before the crowds.\n- Have lunch at Nishiki Market. 🍜\n\nWhere next?",
    ),
    Turn(
        "Then one in Nara.",
        "Nara is under an hour away, so one night is enough.",
        {"city": "Nara", "nights": 1, "sights": ["Tōdai-ji"]},
        'I added Nara. Take the train marked "Rapid", which needs about 45 minutes.'
        " That makes three nights in all.",
    ),
]


def tokens(text: str) -> list[str]:
    """Cut text into pieces about as long as a model's."""
    return re.findall(r"\s*(?:\w+|[^\w\s]+)", text)


def record(distribution: str, app: ASGIApp) -> None:
    """Post each turn to the app, and save the responses just as they came."""
    messages: list[object] = []
    stream = b""
    for number, turn in enumerate(TURNS):
        messages.append({"id": f"q{number}", "role": "user", "content": turn.question})
        request = {
            "threadId": "trip",
            "runId": f"run-{number}",
            "messages": messages,
            "state": {"stops": [earlier.stop for earlier in TURNS[:number]]},
            "tools": [],
            "context": [],
            "forwardedProps": {},
        }
        response = TestClient(app).post("/", json=request)
        if b'"RUN_FINISHED"' not in response.content:
            raise SystemExit(f"the run did not finish: {response.text[-500:]}")
        stream += response.content
    (RECORDINGS / f"{distribution}-{version(distribution)}.sse").write_bytes(stream)
