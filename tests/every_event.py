"""An agent that sends every kind of event, all of them made by `RunWriter`.

A run has one ending. The prompt "fail", "cancel" or "ask" chooses another than success.
"""

from importlib import import_module


async def pieces(*texts):
    for text in texts:
        yield text


async def agent(request):
    package = (
        type(request).__module__.removesuffix(".models").removesuffix("._generated")
    )
    run = import_module(f"{package}.server").RunWriter(request)
    prompt = request.messages[-1].content if request.messages else None
    state = {"topic": "The weather in Oslo, for a walk this afternoon", "found": []}
    plan = {"title": "Look the forecast up, then say what to wear", "done": False}

    yield run.start()
    yield run.messages(request.messages)
    yield run.state(state)
    yield run.start_step("plan")
    async for event in run.stream_reasoning(pieces("They need ", "a forecast.")):
        yield event
    yield run.encrypted_value("opaque")
    yield run.activity("plan", plan)
    yield run.finish_step()

    call_id, arguments = f"forecast-{request.run_id}", pieces('{"city":', '"Oslo"}')
    async for event in run.stream_tool_call(
        "forecast", arguments, tool_call_id=call_id
    ):
        yield event
    researcher = run.subagent("researcher", "Reads forecasts")
    yield researcher.start()
    yield researcher.reasoning_chunk("One source will do.")
    yield researcher.text_chunk("Rain ")
    yield researcher.text_chunk("at three.")
    yield researcher.tool_call_chunk('{"hour":', name="radar")
    yield researcher.tool_call_chunk("15}")
    yield researcher.tool_result("wet")
    for event in researcher.end("rain"):
        yield event
    checker = run.subagent("checker")
    yield checker.start()
    for event in checker.fail("No second source.", "not_found"):
        yield event
    yield run.tool_result([{"type": "text", "text": "rain"}], call_id)

    state["found"].append("rain")
    yield run.state(state)
    yield run.activity("plan", plan | {"done": True})
    yield run.custom("app.progress", 1)
    yield run.raw({"id": "chunk-1"}, "model")
    async for event in run.stream_text(pieces("Take ", "a raincoat.")):
        yield event

    if prompt == "ask":
        for event in run.tool_call("order", {"item": "raincoat"}):
            yield event
        run.ask_approval("Order one?")
    if prompt == "fail":
        yield run.error("Out of time.", "timeout")
    else:
        for event in run.cancel() if prompt == "cancel" else run.end("done"):
            yield event
