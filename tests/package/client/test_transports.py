"""One table of scenarios, played over SSE and WebSocket to both clients."""

import asyncio
import json
import socket
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import sleep

import httpx
import httpx2
import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient
from websockets.frames import Close, Frame, Opcode
from websockets.sync.server import serve
from websockets.utils import accept_key

from tests.helpers import ERROR, FINISH, START, sse, submodule, text

SECRET = "s3cr3t-t0ken"
PING, DROP, HOLD, PING_FOREVER = "ping", "drop", "hold", "ping forever"
RUN = [START, *text("m", "hi"), FINISH]


class Peer(BaseHTTPRequestHandler):
    """Plays the server's steps: an event, a pause, a close code, or a word above."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *unused):
        pass

    def handle(self):
        with suppress(OSError):
            self.handle_one_request()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if not self.is_refused():
            stream = {"content-type": "text/event-stream"}
            self.answer(200, {**stream, "transfer-encoding": "chunked"})
            self.play(json.loads(body))

    def do_GET(self):
        if not self.is_refused():
            self.upgrade()
            size = self.rfile.read(2)[1] & 127
            size = int.from_bytes(self.rfile.read(2)) if size == 126 else size
            mask, data = self.rfile.read(4), self.rfile.read(size)
            self.play(json.loads(bytes(b ^ mask[i % 4] for i, b in enumerate(data))))

    def upgrade(self):
        key = accept_key(self.headers["sec-websocket-key"])
        upgrade = {"upgrade": "websocket", "connection": "upgrade"}
        self.answer(101, {**upgrade, "sec-websocket-accept": key})

    def answer(self, status, headers):
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()

    def is_refused(self):
        self.server.requests.append((self.path, self.headers))
        if refusal := self.server.refusals.get(self.path):
            status, location = refusal
            body = f"no entry for {self.headers['authorization']}".encode()
            length = {"content-length": len(body), "connection": "close"}
            self.answer(status, {"location": location, **length})
            self.wfile.write(body)
        return refusal

    def write(self, chunk, opcode, payload):
        if self.command == "GET":
            self.wfile.write(Frame(opcode, payload).serialize(mask=False))
        elif chunk is not None:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def play(self, request):
        for step in self.server.steps:
            if isinstance(step, dict):
                step = {**step, "runId": request["runId"]} if "runId" in step else step
                self.write(sse([step]), Opcode.TEXT, json.dumps(step).encode())
            elif isinstance(step, float):
                sleep(step)
            elif isinstance(step, int):  # HTTP has a clean end and a cut, no more.
                end = b"" if step == 1000 else None
                self.write(end, Opcode.CLOSE, Close(step, "why").serialize())
                self.connection.shutdown(socket.SHUT_WR)
                self.rfile.read()
            elif step == PING:
                self.write(b":\n\n", Opcode.PING, b"")
            elif step == HOLD:
                self.rfile.read(1)
            while step == PING_FOREVER and not self.server.is_done.wait(0.05):
                self.write(b":\n\n", Opcode.PING, b"")


class DeafPeer(Peer):
    def do_POST(self):
        self.server.is_done.wait()

    def do_GET(self):
        if self.path == "/upgrade":
            self.upgrade()
        self.server.is_done.wait()


@contextmanager
def peer(steps=(*RUN, 1000), refusals=(), handler=Peer):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.steps, server.refusals, server.requests = steps, dict(refusals), []
        server.address = f"127.0.0.1:{server.server_port}"
        server.is_done = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        try:
            yield server
        finally:
            server.is_done.set()
            server.shutdown()


@pytest.fixture(params=["http", "ws"])
def scheme(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def is_async(request):
    return request.param


@pytest.fixture
def talk(agui, api, is_async):
    """Make one run, and return the client and its error, if any."""

    def talk(url, prompt="go", **options):
        client = (api.AsyncClient if is_async else api.Client)(url, **options)

        async def drain():
            return [event async for event in client.run(prompt)]

        try:
            asyncio.run(drain()) if is_async else list(client.run(prompt))
        except agui.AguiError as error:
            return client, error
        return client, None

    return talk


def verdict(client, error):
    return type(error).__name__ if error else client.last_run.status


def chain(error):
    if error is None:
        return ""
    return f"{error} {error!r} {chain(error.__cause__)} {chain(error.__context__)}"


CODES = (1001, 1007, 1008, 1009, 1011)
SCENARIOS = {
    "success": ([*RUN, 1000], "succeeded"),
    "failure": ([START, ERROR, 1000], "failed"),
    "late error": ([*RUN, 0.1, ERROR, 1000], "failed"),
    "empty": ([1000], "TruncatedStreamError"),
    "early end": ([*RUN[:3], 1000], "TruncatedStreamError"),
    "drop": ([*RUN[:3], DROP], "ConnectionLostError"),
    "drop after": ([*RUN, DROP], "succeeded"),
    "1001 before": ([1001], "ConnectionLostError"),
    **{f"{c} during": ([*RUN[:3], c], "ConnectionLostError") for c in CODES},
    **{f"{c} after": ([*RUN, c], "succeeded") for c in CODES},
    "huge event": ([START, *text("m", "x" * 5000), FINISH, 1000], "LimitError"),
    "kept open": ([*RUN, HOLD], "succeeded"),
    "kept alive": ([*RUN, PING_FOREVER], "succeeded"),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_both_transports_give_one_verdict(agui, talk, scheme, name, monkeypatch):
    steps, expected = SCENARIOS[name]
    if name.startswith("kept"):
        monkeypatch.setattr(submodule(agui, "client._exchange"), "LINGER_SECONDS", 0.1)
    limits = agui.Limits(max_frame_bytes=4000)
    with peer(steps) as server:
        client, error = talk(
            f"{scheme}://{server.address}", timeout=None, limits=limits
        )
    assert verdict(client, error) == expected
    if RUN[2] in steps:
        assert client.messages[-1].content == "hi"


@pytest.mark.parametrize("backend", ["dataclasses"])  # Time passes alike for all.
@pytest.mark.parametrize(
    ("steps", "timeout", "expected"),
    [
        ([*RUN, 0.3, ERROR, 1000], 60, "failed"),
        ([START, *[0.05, PING] * 10, FINISH, 1000], 0.4, "succeeded"),
        ([START, HOLD], 0.1, "ClientTimeoutError"),
        ([*RUN, HOLD], 0.3, "succeeded"),
    ],
    ids=["late error", "pings", "silence", "silence after"],
)
def test_both_transports_wait_alike(talk, scheme, steps, timeout, expected):
    with peer(steps) as server:
        result = talk(f"{scheme}://{server.address}", timeout=timeout)
    assert verdict(*result) == expected


@pytest.mark.parametrize("backend", ["dataclasses"])
@pytest.mark.parametrize("path", ["/", "/upgrade"])
def test_the_timeout_bounds_the_handshake_and_the_send(talk, scheme, path):
    with peer(handler=DeafPeer) as server:
        result = talk(f"{scheme}://{server.address}{path}", "x" * 9**7 * 2, timeout=0.2)
    assert verdict(*result) == "ClientTimeoutError"


@pytest.mark.parametrize(("code", "status"), [(1007, 422), (1008, 403), (1009, 413)])
def test_a_close_before_the_run_is_a_refusal(talk, code, status):
    with peer([code]) as server:
        client, error = talk(f"ws://{server.address}")
    with peer(refusals={"/": (status, "")}) as server:
        twin, expected = talk(f"http://{server.address}")
    assert (type(error), error.status, error.body) == (type(expected), status, "why")
    assert (client.messages, client.last_run) == (twin.messages, twin.last_run)


@pytest.mark.parametrize("backend", ["dataclasses"])
def test_a_request_that_is_refused_while_it_is_sent(talk):
    with serve(list, "127.0.0.1", 0, max_size=1000, compression=None) as server:
        threading.Thread(target=server.serve_forever).start()
        _, error = talk(f"ws://127.0.0.1:{server.socket.getsockname()[1]}", "x" * 2**23)
    assert error.status == 413


@pytest.mark.parametrize("status", [307, 308])
@pytest.mark.parametrize("location", ["/b?q=1", "http://{}/b?q=1"])
def test_a_redirect_within_the_origin_keeps_headers(talk, scheme, status, location):
    headers = {"Cookie": "a=b", "X-Api-Key": SECRET}
    with peer() as server:
        server.refusals["/a"] = status, location.format(server.address)
        result = talk(f"{scheme}://u:p@{server.address}/a", headers=headers)
    path, sent = server.requests[1]
    assert (verdict(*result), path) == ("succeeded", "/b?q=1")
    assert {name: sent[name] for name in headers} == headers
    assert sent["authorization"] == "Basic dTpw"


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_any_other_redirect_is_an_error(talk, scheme, status):
    with peer() as server, peer() as other:
        target = f"{scheme}://{(other if status > 303 else server).address}/b"
        server.refusals["/"] = status, f"{target}?code={SECRET}"
        _, error = talk(f"{scheme}://{server.address}")
    assert (error.status, error.location) == (status, target)
    assert target in str(error) and SECRET not in chain(error)
    assert (len(server.requests), other.requests) == (1, [])


def test_a_loop_of_redirects_is_an_error(api, talk, scheme):
    with peer(refusals={"/a": (307, "/a")}) as server:
        _, error = talk(f"{scheme}://{server.address}/a")
    assert isinstance(error, api.ConnectError) and "/a" in str(error)


@pytest.fixture(params=[httpx, httpx2], ids=lambda library: library.__name__)
def library(request):
    return request.param


@pytest.fixture
def own(library, is_async):
    return library.AsyncClient if is_async else library.Client


@pytest.mark.parametrize("follows", [False, True])
def test_your_own_client_follows_the_same_redirects(talk, own, follows):
    with peer() as server, peer() as other:
        server.refusals = {"/a": (307, "b"), "/b": (307, f"http://{other.address}")}
        http = own(
            base_url=f"http://{server.address}",
            follow_redirects=follows,
            auth=("u", "p"),
            cookies={"a": "b"},
        )
        _, error = talk("/a", http_client=http)
    path, sent = server.requests[1]
    assert (path, sent["cookie"], sent["authorization"]) == ("/b", "a=b", "Basic dTpw")
    assert (error.location, other.requests) == (f"http://{other.address}", [])


@pytest.mark.parametrize(
    ("url", "headers"),
    [
        ("{}", {"Authorization": f"Bearer {SECRET}\n"}),
        ("{}", {"X-A": f"{SECRET}\r\nX-B: c"}),
        ("{}", {"X-A": f"{SECRET}é"}),
        ("{}", {"X-A": f" {SECRET}"}),
        ("{}", {"X-A": None}),
        ("{}", {f"X-A: {SECRET}": ""}),
        ("127.0.0.1:99999", {}),
        (f"127.0.0.1:{SECRET}", {}),
        (f"u:{SECRET}@[::1", {}),
        (f"/?a={SECRET}", {}),
    ],
)
def test_what_cannot_be_sent_is_not_quoted(api, talk, scheme, url, headers):
    with peer() as server:
        _, error = talk(f"{scheme}://{url.format(server.address)}", headers=headers)
    assert isinstance(error, api.ConnectError) and SECRET not in chain(error)
    assert server.requests == []


def test_a_bad_header_of_your_own_client_is_not_quoted(api, talk, own):
    with peer() as server:
        http = own(headers={"X-A": f"{SECRET}\n"})
        _, error = talk(f"http://{server.address}", http_client=http)
    assert isinstance(error, api.ConnectError) and SECRET not in chain(error)


def test_a_refusal_that_echoes_a_secret(talk, scheme):
    headers = {"Authorization": f"Bearer {SECRET}"}
    with peer(refusals={"/": (401, "")}) as server:
        _, error = talk(f"{scheme}://{server.address}", headers=headers)
    assert (error.status, error.body) == (401, "no entry for Bearer ***")
    assert SECRET not in chain(error)


def test_a_short_secret_is_masked_but_not_within_a_word(talk, scheme):
    with peer(refusals={"/": (401, "")}) as server:
        url = f"{scheme}://{server.address}"
        _, error = talk(url, headers={"Authorization": "Bearer try"})
    assert error.body == "no entry for Bearer ***"


@pytest.mark.parametrize("kind", ["socks5h", "nonsense"])
def test_an_unusable_proxy(api, talk, scheme, kind, monkeypatch):
    monkeypatch.setitem(sys.modules, "socksio", None)
    with peer() as server:
        for name in ("http", "https", "ws"):
            monkeypatch.setenv(f"{name}_proxy", f"{kind}://u:{SECRET}@{server.address}")
        monkeypatch.setenv("no_proxy", "")
        _, error = talk(f"{scheme}://{server.address}")
    assert isinstance(error, api.ConnectError) and SECRET not in chain(error)
    assert ("SOCKS" in str(error)) == (kind == "socks5h")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ConnectError", "ConnectError"),
        ("ProxyError", "ConnectError"),
        ("InvalidURL", "ConnectError"),
        ("PoolTimeout", "ClientTimeoutError"),
        ("ReadError", "ConnectionLostError"),
        ("RemoteProtocolError", "ConnectionLostError"),
        ("DecodingError", "ConnectionLostError"),
    ],
)
def test_errors_of_either_library(talk, library, own, name, expected):
    def fail(request):
        raise getattr(library, name)(f"at {request.url}")

    http = own(transport=library.MockTransport(fail))
    client, error = talk(f"http://agent.test/?key={SECRET}", http_client=http)
    assert verdict(client, error) == expected and SECRET not in chain(error)


def test_starlettes_test_client(api):
    http = TestClient(PlainTextResponse("no", 401))
    with pytest.raises(api.HTTPStatusError, match="401: no"):
        list(api.Client("/", http_client=http).run("go"))


@pytest.mark.parametrize("backend", ["dataclasses"])
def test_a_slow_reader_still_hears_a_late_error(agui, api, scheme, monkeypatch):
    monkeypatch.setattr(submodule(agui, "client._exchange"), "LINGER_SECONDS", 0.3)
    with peer([START, FINISH, 0.05, ERROR, 1000]) as server:
        client = api.Client(f"{scheme}://{server.address}", timeout=0.3)
        for event in client.run("go"):
            sleep(0.4 if event.type == "RUN_FINISHED" else 0)
    assert client.last_run.status == "failed"
