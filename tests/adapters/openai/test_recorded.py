"""Real providers' replies, and OpenAI's own schemas. The data is public, and is not shipped."""

import json
import re

import jsonschema
import pytest

from goalloop import Message, ModelError, Request, ToolCall
from goalloop.testing import tool_call
from tests.support.goals import T, assert_suits_strict_templates, pursue, shared_data
from tests.support.server import Raw, verdict

HELLO = Request([Message("user", "Hello")])


def expected_of(row):
    """The text, calls and total tokens, read in the plainest way that suits the recordings."""
    events = [row["body"]]
    if row["streamed"]:
        events = [json.loads(data) for data in re.findall(r"^data: ({.*)", row["body"], re.M)]
    if row["api"] == "responses":
        response = events[-1].get("response", events[-1])
        items = response["output"]
        texts = [part["text"] for i in items if i["type"] == "message" for part in i["content"]]
        calls = [(i["name"], i["arguments"]) for i in items if i["type"] == "function_call"]
        return "".join(texts), calls, response["usage"]["total_tokens"]
    deltas = [c.get("delta") or c.get("message") or {} for e in events for c in e["choices"]]
    text = "".join(delta.get("content") or "" for delta in deltas)
    calls = []
    for function in (call["function"] for d in deltas for call in d.get("tool_calls") or ()):
        if function.get("name"):
            calls.append([function["name"], ""])
        calls[-1][1] += function.get("arguments") or ""
    usages = [e.get("usage") or e.get("x_groq", {}).get("usage") for e in events]
    return (
        re.sub(r"\A<think>.*?(</think>\s*|\Z)", "", text, flags=re.S),
        [(name, arguments or "{}") for name, arguments in calls],
        [usage for usage in usages if usage][-1]["total_tokens"],
    )


async def test_every_recorded_reply_is_read_or_raises_with_the_provider_s_message(server):
    rows = [json.loads(line) for line in shared_data("provider-replies.jsonl").splitlines()]
    unreadable = []
    for row in rows:
        kind = {"content-type": "text/event-stream"} if row["streamed"] else {}
        model = getattr(server, row["api"])("any", Raw(row["body"], row["status"], kind))
        heard = []
        if row["status"] != 200:
            with pytest.raises(ModelError, match=re.escape(row["body"]["error"]["message"])):
                await model.complete(HELLO, heard.append)
            continue
        try:
            reply = await model.complete(HELLO, heard.append)
        except ModelError as error:
            unreadable.append(str(error).partition(" failed. ")[2])
            continue
        calls = [(call.name, call.arguments) for call in reply.calls]
        reported = 0 if reply.usage.estimated else reply.usage.total_tokens
        assert (reply.text, calls, reported) == expected_of(row), row["source"]
        assert "".join(heard) == reply.text, row["source"]
    assert len(rows) == 135
    assert unreadable == [
        "Its reply holds no choices. Check the base URL.",
        "Its reply is queued. Background mode is not supported.",
    ]


def with_nulls(schema):
    if isinstance(schema, list):
        return [with_nulls(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    plain = {name: with_nulls(value) for name, value in schema.items()}
    return {"anyOf": [plain, {"type": "null"}]} if plain.pop("nullable", None) is True else plain


REASONED = {
    "status": "completed",
    "output": [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
        {
            "type": "message",
            "phase": "commentary",
            "content": [{"type": "output_text", "text": "Hm"}],
        },
        {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"},
    ],
}


@pytest.mark.parametrize(
    ("api", "schema"), [("chat", "CreateChatCompletionRequest"), ("responses", "CreateResponse")]
)
async def test_every_request_suits_the_schema_and_strict_templates(new_agent, server, api, schema):
    spec = with_nulls(json.loads(shared_data("openai-openapi.json")))
    validator = jsonschema.Draft202012Validator(spec | {"$ref": f"#/components/schemas/{schema}"})

    async def look(path: str = "."):
        """Look around."""
        await agent.send_message("Also this", **T)
        return ""

    same_id = ToolCall(name="look", arguments='{"path": ', provider_id="same")
    first = Raw(REASONED) if api == "responses" else tool_call("look")
    model = getattr(server, api)("agent", first, [same_id, same_id], "", "Done.")
    judge = getattr(server, api)("judge", same_id, verdict("continue"), verdict("impossible"))
    agent = await new_agent(model, judge, tools=[look], goal={"judge_tools": [look]})
    await pursue(agent, message=None, criteria=["Tidy"])
    await agent.run("Why?", **T)
    await agent.resume_objective(**T)
    await agent.run(**T)

    bodies = [*server.requests["agent"], *server.requests["judge"]]
    assert len(bodies) == 10
    for body in bodies:
        validator.validate(body)
        if api == "chat":
            assert_suits_strict_templates(body["messages"])
