"""What the shared pool sends, and where."""

import asyncio
import gc
import gzip
import weakref
from base64 import b64encode

import openai
import pytest

from goalloop import Message, ModelError, OpenAIChat, Request
from tests.support.postgres import free_port
from tests.support.server import Raw

HELLO = Request([Message("user", "Hello")])


async def test_a_cookie_set_for_one_tenant_is_not_sent_for_another(server):
    by_name = server.url.replace("127.0.0.1", "localhost")  # cookies are not kept for an address
    hello = Raw({"choices": [{"message": {"content": "Hi."}}]}, headers={"set-cookie": "as=first"})
    for tenant in ("first", "second"):
        await server.chat("model", hello, base_url=by_name, api_key=tenant).complete(HELLO)
    assert "cookie" not in server.headers[1]


async def test_the_environment_s_headers_go_only_with_the_environment_s_key(server, monkeypatch):
    monkeypatch.setenv("OPENAI_PROJECT_ID", "bakery")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: hunter2")
    for key in (..., "a-tenant-s"):
        await server.chat("model", "Hi.", api_key=key).complete(HELLO)
    sent = [(headers.get("openai-project"), headers.get("x-gateway")) for headers in server.headers]
    assert sent == [("bakery", "hunter2"), (None, None)]


async def test_the_base_url_s_path_and_query_are_kept(server):
    await server.chat("model", "Hi.", base_url=f"{server.url}/a%2Fb?version=2").complete(HELLO)
    assert server.paths == ["/v1/a%2Fb/chat/completions?version=2"]


async def test_an_azure_client_posts_to_its_deployment(server):
    server.script("mine", "Hi.")
    azure = {"azure_endpoint": server.url, "api_key": "key", "api_version": "2"}
    async with openai.AsyncAzureOpenAI(**azure) as client:
        await OpenAIChat("mine", client=client).complete(HELLO)
    assert server.paths == ["/v1/openai/deployments/mine/chat/completions?api-version=2"]


@pytest.mark.parametrize("password", ["hunter2", "x/hunter2"])
async def test_no_error_shows_a_proxy_s_password(server, monkeypatch, password):
    monkeypatch.setenv("https_proxy", f"http://me:{password}@{server.url.split('/')[2]}")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(ModelError, match="connection failed") as raised:
        await server.chat("model", base_url=f"https://127.0.0.1:{free_port()}").complete(HELLO)
    assert "hunter2" not in str(raised.value)


async def test_no_error_shows_a_secret_in_the_base_url(server):
    url = server.url.replace("//", "//me:hunter2@") + "?key=hunter2"
    in_circles = Raw(status=307, headers={"location": "/v1/again?key=hunter2"})
    with pytest.raises(ModelError, match="TooManyRedirects") as raised:
        await server.chat("model", in_circles, base_url=url).complete(HELLO)
    assert "hunter2" not in str(raised.value)


async def test_a_long_header_in_a_reply_is_no_failure(server):
    hello = Raw({"choices": [{"message": {"content": "Hi."}}]}, headers={"x-trace": "x" * 20_000})
    assert (await server.chat("model", hello).complete(HELLO)).text == "Hi."


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_loop_that_was_closed_by_hand_is_let_go(server):
    model, loop = server.chat("model", "Hi."), asyncio.new_event_loop()
    loop.run_until_complete(model.complete(HELLO))
    loop.close()
    loop = weakref.ref(loop)
    asyncio.run(model.complete(HELLO))
    gc.collect()
    assert loop() is None


async def test_a_password_in_the_url_takes_the_key_s_place(server):
    await server.chat("model", "Hi.", base_url=server.url.replace("//", "//me:pw@")).complete(HELLO)
    assert server.headers[0]["authorization"] == f"Basic {b64encode(b'me:pw').decode()}"


@pytest.mark.parametrize(("variable", "scheme"), [("http_proxy", "http://"), ("ALL_PROXY", "")])
async def test_a_proxy_in_the_environment_is_used(server, monkeypatch, variable, scheme):
    behind = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv(variable, scheme + server.url.split("/")[2])
    monkeypatch.setenv("no_proxy", "")
    await server.chat("model", "Hi.", base_url=f"http://{behind}/v1").complete(HELLO)
    assert server.headers[0]["host"] == behind


async def test_no_proxy_is_honoured(server, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert (await server.chat("model", "Hi.").complete(HELLO)).text == "Hi."


async def test_a_redirect_to_another_server_leaves_the_key_behind(server):
    elsewhere = server.url.replace("127.0.0.1", "localhost") + "/chat/completions"
    model = server.chat("model", Raw(status=307, headers={"location": elsewhere}), "Hi.")
    assert (await model.complete(HELLO)).text == "Hi."
    assert ["authorization" in headers for headers in server.headers] == [True, False]


async def test_a_compressed_stream_is_read_as_utf_8(server):
    event = 'data: {"choices": [{"delta": {"content": "Café"}, "finish_reason": "stop"}]}\n\n'
    headers = {"content-type": "text/event-stream; charset=latin-1", "content-encoding": "gzip"}
    model = server.chat("model", Raw(gzip.compress(event.encode()), headers=headers))
    assert (await model.complete(HELLO)).text == "Café"
