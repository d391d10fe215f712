"""An OpenAI-compatible server on loopback that follows a script for each model name."""

import json
import re
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from goalloop import OpenAIChat, OpenAIResponses, ToolCall

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10


@dataclass
class Raw:
    """A reply sent as it is. A list is a stream of events; `hang` keeps the connection open."""

    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    hang: bool = False


def error(status, message, headers=None, **details):
    return Raw({"error": {"message": message, **details}}, status, headers or {})


def verdict(decision, reason="Because.", **more):
    return json.dumps({"reason": reason, "decision": decision, **more})


def agreeable(body):
    """Answers plainly, and when asked for a verdict finds everything met."""
    messages = body.get("messages") or body["input"]
    if '"decision"' not in str(messages[0].get("content")):
        return "Here is the finished work."
    names = re.findall(r"<criterion>(.*?)</criterion>", messages[1]["content"], re.DOTALL)
    criteria = [{"name": name, "passed": True, "evidence": "Shown."} for name in names]
    return verdict("done", "All is shown.", criteria=criteria)


class ModelServer:
    """A script's entry is a text, a `tool_call` or a list of them, a `Raw`, or a function of the
    request's body that returns one of those. The last entry repeats.
    """

    def __init__(self):
        self.scripts = {}
        self.requests = defaultdict(list)
        self.headers, self.paths = [], []
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, name, *entries):
        self.scripts[name] = list(entries)

    def chat(self, name, *entries, **settings):
        self.script(name, *entries)
        return OpenAIChat(name, **{"base_url": self.url, "api_key": "test"} | settings)

    def responses(self, name, *entries, **settings):
        self.script(name, *entries)
        return OpenAIResponses(name, **{"base_url": self.url, "api_key": "test"} | settings)

    def close(self):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def answer(self, path, body, headers):
        with self._lock:
            self.headers.append(headers)
            self.paths.append(path)
            self.requests[body["model"]].append(body)
            number = len(self.requests[body["model"]])
            script = self.scripts[body["model"]]
            entry = script.pop(0) if len(script) > 1 else script[0]
        entry = entry(body) if callable(entry) else entry
        if isinstance(entry, Raw):
            return entry
        text = entry if isinstance(entry, str) else ""
        calls = [] if isinstance(entry, str) else [entry] if isinstance(entry, ToolCall) else entry
        render = _responses if path.endswith("/responses") else _chat
        return Raw(render(body, number, text, calls))


def _pieces(text):
    step = max(len(text) // 3, 1)
    return [text[start : start + step] for start in range(0, len(text), step)]


def _chat(body, number, text, calls):
    wire = [
        {
            "index": index,
            "id": call.provider_id or f"call_{number}_{index}",
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }
        for index, call in enumerate(calls)
    ]
    finish = "tool_calls" if calls else "stop"
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    head = {"id": f"chat-{number}", "created": 1, "model": body["model"]}
    if not body.get("stream"):
        message = {"role": "assistant", "content": text} | ({"tool_calls": wire} if wire else {})
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in _pieces(text))]
    deltas += [{"tool_calls": [call]} for call in wire]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks += [{"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}]
    chunks += [{"choices": [], "usage": usage}]
    return [*(head | {"object": "chat.completion.chunk"} | chunk for chunk in chunks), "[DONE]"]


def _responses(body, number, text, calls):
    output = [
        {
            "type": "function_call",
            "id": f"fc_{number}_{index}",
            "call_id": call.provider_id or f"call_{number}_{index}",
            "name": call.name,
            "arguments": call.arguments,
        }
        for index, call in enumerate(calls)
    ]
    if not calls:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
        output = [message | {"status": "completed", "content": content}]
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    response = {"id": f"resp_{number}", "object": "response", "created_at": 1}
    response |= {"model": body["model"], "status": "completed", "output": output, "usage": usage}
    if not body.get("stream"):
        return response
    deltas = [{"type": "response.output_text.delta", "delta": piece} for piece in _pieces(text)]
    return [*deltas, {"type": "response.completed", "response": response}]


class _Http(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        pass  # clients that are cancelled or killed drop their connections


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        owner = self.server.owner
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        reply = owner.answer(self.path, body, {k.lower(): v for k, v in self.headers.items()})
        kind, data = _encode(reply.body)
        length = {} if reply.hang else {"content-length": len(data)}
        with suppress(OSError):
            self.send_response(reply.status)
            for name, value in ({"content-type": kind} | length | reply.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)
        if reply.hang:
            self.close_connection = True
            owner.closing.wait()

    def log_message(self, *_):
        pass


def _encode(body):
    if isinstance(body, bytes):
        return "application/octet-stream", body
    if isinstance(body, list):
        events = (each if isinstance(each, str) else json.dumps(each) for each in body)
        return "text/event-stream", "".join(f"data: {each}\n\n" for each in events).encode()
    return "application/json", (body if isinstance(body, str) else json.dumps(body)).encode()
