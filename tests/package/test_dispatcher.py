import asyncio


def test_each_type_has_a_handler_that_defaults_to_unhandled(agui):
    seen = []

    class Handlers(agui.Dispatcher):
        def on_unhandled(self, event):
            seen.append(event)

    for kind in agui.EventType:
        getattr(Handlers(), f"on_{kind.lower()}")(kind)
    assert seen == list(agui.EventType)


def test_dispatch_calls_the_handler_of_the_type(agui):
    seen = []

    class Handlers(agui.Dispatcher):
        def on_raw(self, event):
            seen.append(event.event)

    class AsyncHandlers(agui.AsyncDispatcher):
        async def on_raw(self, event):
            seen.append(-event.event)

        async def on_unhandled(self, event):
            seen.append(event.type)

    for event in agui.RawEvent(event=1), agui.RunErrorEvent(message=""):
        Handlers().dispatch(event)
        asyncio.run(AsyncHandlers().dispatch(event))
    assert seen == [1, -1, "RUN_ERROR"]


def test_a_handler_has_its_events_description(agui):
    for dispatcher in agui.Dispatcher, agui.AsyncDispatcher:
        assert dispatcher.on_raw.__doc__.split() == agui.RawEvent.__doc__.split()
