"""A model with a fixed latency for both OpenAI APIs: python -m benchmarks.model_server PORT SECONDS

The model "agent" calls a tool and then answers in 20 pieces. The model "judge" says done once
the case holds as many evaluations' worth of work as the objective asks for.
"""

import asyncio
import json
import re
import sys
from collections import Counter

from aiohttp import web

PIECES = ["The work is "] * 20
WANTED = re.compile(rb"Goal (\S+) in (\d+) attempts")
judged = Counter()


def judge(raw):
    goal, attempts = WANTED.search(raw).groups()
    judged[goal] += 1
    done = judged[goal] >= int(attempts)
    reason = "All is shown." if done else f"Part {judged[goal] + 1} is missing."
    if done:
        del judged[goal]
    return json.dumps({"reason": reason, "decision": "done" if done else "continue"})


def chat(body, raw):
    usage = {"prompt_tokens": len(raw) // 4, "completion_tokens": 50}
    if body["model"] == "judge":
        return {"choices": [{"message": {"content": judge(raw)}}], "usage": usage}
    deltas = [{"content": piece} for piece in PIECES]
    if body["messages"][-1]["role"] != "tool":
        function = {"name": "run_tests", "arguments": json.dumps({"part": len(raw)})}
        deltas = [{"tool_calls": [{"index": 0, "id": f"c{len(raw)}", "function": function}]}]
    last = {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage}
    return [*({"choices": [{"delta": delta}]} for delta in deltas), last]


def responses(body, raw):
    def finished(item):
        usage = {"input_tokens": len(raw) // 4, "output_tokens": 50}
        return {"status": "completed", "output": [item], "usage": usage}

    def message(text):
        return {"type": "message", "content": [{"type": "output_text", "text": text}]}

    if body["model"] == "judge":
        return finished(message(judge(raw)))
    item = message("".join(PIECES))
    deltas = [{"type": "response.output_text.delta", "delta": piece} for piece in PIECES]
    if body["input"][-1].get("type") != "function_call_output":
        call = {"name": "run_tests", "arguments": json.dumps({"part": len(raw)})}
        item, deltas = {"type": "function_call", "call_id": f"c{len(raw)}", **call}, []
    return [*deltas, {"type": "response.completed", "response": finished(item)}]


async def answer(request):
    raw = await request.read()
    reply = (responses if request.path.endswith("responses") else chat)(json.loads(raw), raw)
    if latency := float(sys.argv[2]):
        await asyncio.sleep(latency)
    if isinstance(reply, dict):
        return web.json_response(reply)
    events = "".join(f"data: {json.dumps(event)}\n\n" for event in reply)
    return web.Response(text=events, content_type="text/event-stream")


if __name__ == "__main__":
    app = web.Application(client_max_size=2**26)
    app.router.add_post("/{path:.*}", answer)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None, backlog=4096)
