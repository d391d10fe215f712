from contextlib import suppress

import openai
import pytest

from goalloop import (
    InvalidInputError,
    Message,
    ModelError,
    OpenAIChat,
    OpenAIResponses,
    Request,
    Usage,
)
from tests.support.goals import history, pursue
from tests.support.postgres import free_port
from tests.support.server import Raw, error, verdict

HELLO = Request([Message("user", "Hello")])


def stream(*deltas, finish="stop"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return Raw([{"choices": []}, *chunks, {"choices": [{"finish_reason": finish}]}, "[DONE]"])


def calling(name=None, arguments=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


async def look():
    return "seen"


async def test_names_choose_the_api_and_honour_the_environment(new_agent, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "from-env")
    server.script("agent", "Done.")
    server.script("org/judge", verdict("done"))
    assert (await pursue(await new_agent("openai/agent", "openai-chat/org/judge"))).reason == "done"
    assert server.requests["agent"][0]["store"] is False
    assert "messages" in server.requests["org/judge"][0]
    assert {headers["authorization"] for headers in server.headers} == {"Bearer from-env"}


async def test_a_local_server_needs_no_key(server):
    server.script("local", "Hi.")
    assert (await OpenAIChat("local", base_url=server.url).complete(HELLO)).text == "Hi."


@pytest.mark.parametrize(
    "settings",
    [
        {"api_key": None},
        {"api_key": ""},
        {"api_key": "two\nlines"},
        {"base_url": "localhost:80"},
        {"base_url": "http://me:pass/word@127.0.0.1/v1"},
        {"max_retries": 3},
        {"input_price": 1},
        {"extra_headers": {"a": "b"}},
        {"client": openai.OpenAI(api_key="k", base_url="http://127.0.0.1")},
    ],
)
def test_bad_settings_are_refused(settings, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-operator-s")
    with pytest.raises(InvalidInputError):
        OpenAIResponses("any", **settings)


async def test_a_ready_client_and_extra_settings_are_used(server):
    server.script("mine", error(500, "Down"), "Hi.")
    async with openai.AsyncOpenAI(base_url=server.url, api_key="theirs") as client:
        model = OpenAIChat(
            "mine", client=client, extra_body={"temperature": 0}, settings={"stream_options": None}
        )
        with pytest.raises(ModelError):
            await model.complete(HELLO, print)
    (body,) = server.requests["mine"]
    assert (body["temperature"], "stream_options" in body) == (0, False)
    assert server.headers[0]["authorization"] == "Bearer theirs"


async def test_streaming_can_be_turned_off(server):
    assert (await server.chat("any", "Hi.", stream=False).complete(HELLO, print)).text == "Hi."
    assert "stream_options" not in server.requests["any"][0]


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("You passed the maximum number of tokens per minute. Reduce the length.", "outage"),
        ("Request too large for this model on tokens per min", "overflow"),
    ],
)
async def test_a_rate_limit_trims_history_only_if_waiting_cannot_help(server, message, kind):
    with pytest.raises(ModelError) as raised:
        await server.chat("any", error(429, message)).complete(HELLO)
    assert raised.value.kind == kind


async def test_a_key_that_the_provider_quotes_is_not_stored(new_agent, server):
    model = server.chat("agent", error(401, "Bad key sk-very-secret"), api_key="sk-very-secret")
    agent = await new_agent(model)
    with pytest.raises(ModelError, match=r"Bad key \*\*\*"):
        await pursue(agent)
    assert "very-secret" not in repr([await history(agent), model])


async def test_a_whole_reply_is_kept_though_its_connection_stays_open(server):
    lingering = Raw(stream({"content": "Hi."}).body, hang=True)
    assert (await server.chat("any", lingering).complete(HELLO, print)).text == "Hi."


async def test_a_server_that_is_not_there_is_named():
    port = free_port()
    with pytest.raises(ModelError, match=f"127.0.0.1:{port}/v1 failed. The connection") as raised:
        await OpenAIChat("any", base_url=f"http://127.0.0.1:{port}/v1").complete(HELLO)
    assert (raised.value.kind, raised.value.billed) == ("outage", False)


@pytest.mark.parametrize("body", ["<html>Sign in</html>", "[]", '{"choices": [3]}', "null"])
@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_a_reply_in_another_shape_is_a_model_error(server, api, body):
    with pytest.raises(ModelError):
        await getattr(server, api)("any", Raw(body)).complete(HELLO)


@pytest.mark.parametrize(
    "deltas",
    [
        [
            calling("a", '{"n"', index=0),
            calling("b", "{}", index=1),
            calling(None, ": 1}", index=0),
        ],
        [calling("a", '{"n"'), calling(None, ": 1}"), calling("b")],
        [calling("a", '{"n": 1}', index=0, id="x"), calling("b", "{}", index=0, id="y")],
        [calling("a", '{"n": 1}', index=0, id="x"), calling("b", "", index=1, id="x")],
        [
            calling("a", '{"n"', index=0, id="x"),
            calling("a", ": 1}", index=0),
            calling("b", index=1),
        ],
        [calling("a", {"n": 1}, index=0), calling("b", {}, index=0)],
    ],
)
async def test_tool_calls_are_read_however_a_server_splits_them(server, deltas):
    reply = await server.chat("any", stream(*deltas, finish=None)).complete(HELLO, print)
    assert [(call.name, call.arguments) for call in reply.calls] == [("a", '{"n": 1}'), ("b", "{}")]


@pytest.mark.parametrize(
    ("pieces", "text", "finish"),
    [
        (["\n<th", "ink>Hm</thi", "nk>", "\n", "Yes <think>"], "Yes <think>", "stop"),
        (["<", "b>Bold</b>"], "<b>Bold</b>", "stop"),
        (["<th"], "<th", "stop"),
        (["<think>Never ends"], "", "cut_off"),
        ([[{"type": "thinking", "thinking": []}, {"type": "text", "text": "Hi"}]], "Hi", "stop"),
        (["\ud83d", "\ude00 \ud83d\x00"], "😀 \ufffd\x00", "stop"),
    ],
)
async def test_the_text_is_the_answer_without_the_thinking(server, pieces, text, finish):
    model = server.chat("any", stream(*({"content": piece} for piece in pieces)))
    reply = await model.complete(HELLO, lambda _: None)
    assert (reply.text, reply.finish) == (text, finish)


async def test_chat_reasoning_and_signatures_go_back_to_their_model(new_agent, server):
    signature = {"google": {"thought_signature": "sealed"}}
    thinking = [{"reasoning_content": "Let me "}, {"reasoning_content": "look."}]
    first = stream(*thinking, calling("look", "{}", id="c1", extra_content=signature))
    await pursue(await new_agent(server.chat("agent", first, "Done."), tools=[look]))
    sent = server.requests["agent"][1]["messages"][-2]
    assert sent["reasoning_content"] == "Let me look."
    assert sent["tool_calls"][0]["extra_content"] == signature


async def test_encrypted_reasoning_and_phase_go_back_to_their_model_alone(new_agent, server):
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    message = {"type": "message", "phase": "final_answer", "content": [{"type": "x", "text": "Hm"}]}
    first = server.responses("first", Raw({"output": [reasoning, message]}), "Again.")
    models = iter([first, first, server.responses("second", "Done.")])
    await pursue(await new_agent(lambda _: next(models), ["continue", "continue", "done"]))
    assert server.requests["first"][1]["input"][2:4] == [
        reasoning,
        {"role": "assistant", "content": "Hm", "phase": "final_answer"},
    ]
    assert "sealed" not in str(server.requests["second"])


async def test_reasoning_that_the_provider_cannot_unseal_is_left_out(new_agent, server):
    def other_account(body):
        refusal = error(400, "The encrypted content for item rs_1 could not be verified.")
        return refusal if "sealed" in str(body) else "Done."

    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    model = server.responses("agent", Raw({"output": [reasoning]}), other_account)
    assert (await pursue(await new_agent(model, ["continue", "done"]))).text == "Done."


@pytest.mark.parametrize(
    ("events", "kind"),
    [
        ([{"type": "response.output_text.delta", "delta": "Half"}], "outage"),
        ([{"type": "error", "code": "server_error", "message": "Oops"}], "outage"),
        ([{"type": "error", "error": {"code": "context_length_exceeded"}}], "overflow"),
        ([{"type": "response.failed", "response": {"error": {"code": "invalid_prompt"}}}], "fatal"),
    ],
)
async def test_a_responses_stream_that_goes_wrong_raises(server, events, kind):
    with pytest.raises(ModelError) as raised:
        await server.responses("any", Raw(events)).complete(HELLO, print)
    assert raised.value.kind == kind


async def test_an_incomplete_response_is_cut_off(server):
    incomplete = {"type": "response.incomplete", "response": {"output": []}}
    reply = await server.responses("any", Raw([incomplete])).complete(HELLO, print)
    assert reply.finish == "cut_off"


async def test_cached_and_reasoning_tokens_cost_what_the_provider_bills(server):
    usage = {
        "prompt_tokens": 1_000_000,
        "prompt_tokens_details": {"cached_tokens": 600_000},
        "completion_tokens": 100_000,
        "completion_tokens_details": {"reasoning_tokens": 90_000},
    }
    body = {"choices": [{"message": {"content": "Hi"}}], "usage": usage}
    model = server.chat("gpt-5-mini", Raw(body))
    reply = await model.complete(HELLO)
    assert reply.usage.reasoning_tokens == 90_000
    assert model.cost(reply.usage) == pytest.approx(0.4 * 0.25 + 0.6 * 0.025 + 0.1 * 2)


LONG = "x" * 30_000
REPORTED = {"prompt_tokens": 5, "completion_tokens": 10_000}
FILTERED = {"incomplete_details": {"reason": "content_filter"}, "usage": {"output_tokens": 10_000}}


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        ("chat", stream({"reasoning_content": LONG}, {"content": "Hi."})),
        ("chat", stream({"reasoning": LONG}, {"content": "Hi."})),
        ("chat", stream({"content": f"<think>{LONG}</think>Hi."})),
        ("chat", stream(calling("look", LONG), finish="abort")),
        ("chat", Raw([{"choices": [{"finish_reason": "content_filter"}], "usage": REPORTED}])),
        ("chat", Raw([{"error": {"message": "Oops"}, "usage": REPORTED}])),
        (
            "chat",
            Raw([{"usage": {"prompt_tokens": 5}}, {"choices": [{"delta": {"content": LONG}}]}]),
        ),
        ("responses", Raw([{"type": "response.function_call_arguments.delta", "delta": LONG}])),
        ("responses", Raw({"output": [{"type": "reasoning", "content": [{"text": LONG}]}]})),
        ("responses", Raw([{"type": "response.incomplete", "response": FILTERED}])),
    ],
)
async def test_output_that_is_no_answer_counts_toward_the_limit(new_agent, server, api, reply):
    agent = await new_agent(getattr(server, api)("agent", reply), ["continue"])
    with suppress(ModelError):
        await pursue(agent, max_tokens=9_000)
    assert len(server.requests["agent"]) == 1
    assert (await agent.get_objective(thread_id="t")).usage.agent.output_tokens >= 10_000


def test_a_model_s_own_prices_stand_in_for_unknown_ones(server):
    usage = Usage(input_tokens=2_000_000, output_tokens=1_000_000)
    assert server.chat("mine").cost(usage) is None
    assert server.chat("mine", input_price=1, output_price=3).cost(usage) == 5
    assert server.chat("gpt-5-mini", input_price=0, output_price=0).cost(usage) == 0
