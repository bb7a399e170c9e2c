"""TanStack's client under Node. It splits and renames answers, and sends an empty state."""

import json
import subprocess

from tests.browser.host import host
from tests.browser.tabs import FOLDER, needs_packages
from tests.helpers import needs_node
from tests.servers import serving

pytestmark = [needs_node, needs_packages]


def test_later_turns_keep_the_state_and_each_answer_once(
    agui, api, assistant, tmp_path
):
    assistant.may_go_on.set()
    with serving(host(agui, assistant, tmp_path, tmp_path / "runs.sqlite")) as address:
        url = f"http://{address}/agui/agent/default/run"
        command = ["node", FOLDER / "tanstack.js", url, "Search", "A", "B"]
        shown = json.loads(subprocess.check_output(command))
        with api.Client(url, thread_id="t") as stored:
            list(stored.connect())
    texts = ["Search", "Search 1 is done.", "A", "You said A.", "B", "You said B."]
    assert shown == texts
    assert [
        m.content for m in stored.messages if m.content and m.role != "tool"
    ] == texts
    assert len(stored.messages) == len(texts) + 2  # The call, and its result.
    assert stored.state == {"searches": 1}
