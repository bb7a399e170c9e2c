"""Each library's chat in Chromium, with its hook from examples/frontends, on `runs_app`."""

import pytest

from tests.browser.tabs import AssistantUiTab, CopilotKitTab, needs_browser
from tests.servers import wait_for

pytestmark = needs_browser

ASKED = "Pay", "pay -> ...", "Pay 5?"
PAID = "Pay", "pay -> paid"
NO_RESULT = "The call was stopped before it gave a result."


@pytest.fixture(params=[CopilotKitTab, AssistantUiTab], ids=lambda tab: tab.page)
def library(request):
    return request.param


def turns(*prompts):
    return [line for prompt in prompts for line in (prompt, f"You said {prompt}.")]


def converse(tab, *prompts):
    for count, prompt in enumerate(prompts, start=1):
        tab.say(prompt)
        tab.shows(*turns(*prompts[:count]))


def test_a_question_outlives_a_reload_and_takes_one_answer(open_tab, assistant):
    first = open_tab()
    first.say("Pay")
    first.shows(*ASKED)
    second = open_tab()
    second.shows(*ASKED)
    first.reload()
    first.shows(*ASKED)
    first.do("click", "#deny")
    denied = "Pay", "pay -> refused", "It was refused."
    first.shows(*denied)

    second.do("click", "#approve")
    second.shows(*denied, failure="is not open")
    second.say("Well")
    second.shows(*denied, "Well", "You said Well.")
    assert not assistant.ran
    assert len(assistant.heard) == 3


def test_a_run_outlives_leaving_and_a_reload_but_not_a_stop(open_tab, assistant):
    tab = open_tab()
    tab.say("Count")
    tab.shows("Count", "One,", running=True)
    tab.do("evaluate", "leave()")
    tab.expect("document.querySelector('main')", None)
    tab.reload()
    tab.shows("Count", "One,", running=True)
    assert assistant.endings == []
    tab.stop()
    tab.shows("Count", "One,")
    wait_for(lambda: assistant.endings == ["cancelled"])
    assert assistant.heard == [["user: Count"]]


def test_a_stale_tab_erases_nothing_and_catches_up(open_tab, assistant):
    first = open_tab()
    first.say("A")
    first.shows("A", "You said A.")
    second = open_tab()
    second.shows("A", "You said A.")
    first.say("B")
    lines = ["A", "You said A.", "B", "You said B."]
    first.shows(*lines)
    for tab, prompt in (second, "C"), (first, "D"):
        tab.say(prompt)
        lines += prompt, f"You said {prompt}."
        tab.shows(*lines)
    assert len(assistant.heard) == 4
    assert [line.partition(": ")[2] for line in assistant.heard[-1]] == lines[:-1]


def test_a_stop_during_a_tool_answers_the_call(open_tab, assistant):
    tab = open_tab()
    tab.say("Search")
    tab.shows("Search", "search -> ...", running=True)
    tab.stop()
    stopped = "Search", f"search -> {NO_RESULT}"
    tab.shows(*stopped)
    tab.say("Next")
    tab.shows(*stopped, "Next", "You said Next.")
    assert assistant.ran == {"search": 1}
    assert assistant.heard[1:] == [
        ["user: Search", "assistant: search()", f"tool: {NO_RESULT}", "user: Next"]
    ]


def test_a_frontend_tool_runs_once_alone_or_beside_an_approval(open_tab, assistant):
    tab = open_tab()
    tab.say("Locate")
    located = "Locate", "locate -> Oslo", "The tool said Oslo."
    tab.shows(*located)
    tab.reload()
    tab.shows(*located)
    tab.say("Locate and pay")
    lines = *located, "Locate and pay", "locate -> Oslo"
    tab.shows(*lines, "pay -> ...", "Pay 5?")
    tab.do("click", "#approve")
    tab.shows(*lines, "pay -> paid", "It was paid.")
    assert assistant.ran == {"locate": 2, "pay 5": 1}
    assert assistant.heard[-1].count("tool: Oslo") == 2


def test_a_prompt_during_a_question_is_not_lost(open_tab):
    tab = open_tab()
    tab.say("Pay")
    tab.shows(*ASKED)
    tab.do("fill", tab.input, "Wait")
    tab.do("press", tab.input, "Enter")
    if tab.page == "copilotkit":
        tab.shows(*ASKED, failure="interrupt", unsent="Wait")
    tab.do("click", "#approve")
    tab.shows(*PAID, "It was paid.")
    if tab.page == "assistant-ui":
        tab.do("click", tab.send_button)
        tab.shows(*PAID, "It was paid.", *turns("Wait"))


def test_a_failure_after_an_approval_is_shown_and_the_chat_goes_on(open_tab, assistant):
    tab = open_tab()
    tab.say("Pay")
    tab.shows(*ASKED)
    assistant.is_down = True
    tab.do("click", "#approve")
    tab.shows(*PAID, failure="agent failed")
    tab.reload()
    tab.shows(*PAID, failure="agent failed")
    assistant.is_down = False
    tab.say("A")
    tab.shows(*PAID, *turns("A"))
    assert assistant.ran == {"pay 5": 1}


def test_a_refused_prompt_is_handed_back(open_tab, assistant):
    first, second = open_tab(), open_tab()
    second.wait_until_idle()
    first.say("Count")
    first.shows("Count", "One,", running=True)
    second.say("A")
    second.shows("Count", "One,", running=True, failure="thread")
    assistant.may_go_on.set()
    second.shows("Count", "One, two.", failure="thread", unsent="A")
    second.say("A")
    second.shows("Count", "One, two.", *turns("A"))


def test_an_outage_leaves_the_chat_on_the_screen(open_tab, assistant):
    converse(tab := open_tab(), "A")
    assistant.is_reachable = False
    tab.say("B")
    wait_for(lambda: "connect" in assistant.turned_away)
    tab.shows(*turns("A"), "B", failure="503")
    assistant.is_reachable = True
    tab.say("C")
    tab.shows(*turns("A"), "B", *turns("C"))


def test_regenerate_after_a_tool(open_tab, assistant):
    assistant.may_go_on.set()
    tab = open_tab()
    tab.say("Search")
    tab.shows("Search", "search -> found", "Search 1 is done.")
    tab.regenerate("Search 1 is done.")
    # One makes the whole turn again, and the other only the message.
    again = "Search 2 is done." if tab.page == "copilotkit" else "The tool said found."
    tab.shows("Search", "search -> found", again)
    tab.reload()
    tab.shows("Search", "search -> found", again)


def test_an_edit_or_a_regenerate_erases_what_follows(open_tab, assistant):
    converse(tab := open_tab(), "A", "B", "C")
    tab.edit("C", "D")
    tab.shows(*turns("A", "B", "D"))
    tab.regenerate("You said B.")
    tab.shows(*turns("A", "B"))
    tab.reload()
    tab.shows(*turns("A", "B"))
    tab.edit("A", "E")
    tab.shows(*turns("E"))
    tab.reload()
    tab.shows(*turns("E"))
    assert [len(heard) for heard in assistant.heard] == [1, 3, 5, 5, 3, 1]


def test_an_approved_call_outlasts_regenerate_and_edit(open_tab, assistant):
    tab = open_tab()
    tab.say("Pay")
    tab.shows(*ASKED)
    tab.do("click", "#approve")
    tab.shows(*PAID, "It was paid.")
    tab.regenerate("It was paid.")
    tab.shows(*PAID, "The tool said paid.")
    tab.edit("Pay", "A")
    tab.shows(*PAID, "The tool said paid.", failure="approved", unsent="A")
    tab.say("B")
    tab.shows(*PAID, "The tool said paid.", *turns("B"))
    assert assistant.ran == {"pay 5": 1}
    asked = ["user: Pay", "assistant: pay()"]
    paid = [*asked, "tool: paid"]
    later = [*paid, "assistant: The tool said paid.", "user: B"]
    assert assistant.heard[1:] == [asked, paid, later]
