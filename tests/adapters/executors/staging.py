import json

import pytest

from tests.support.server import error


class OnTheServer:
    """Serves a contract's model on loopback, and is as strict as a provider about tool results."""

    @pytest.fixture(autouse=True)
    def _serve_the_stage(self, server):
        self.url = server.url
        server.script("m", self._reply)

    def _reply(self, body):
        sent = body.get("messages") or body["input"]
        calls = [call["id"] for each in sent for call in each.get("tool_calls") or ()]
        results = [each["tool_call_id"] for each in sent if each.get("role") == "tool"]
        calls += [each["call_id"] for each in sent if each.get("type") == "function_call"]
        results += [each["call_id"] for each in sent if each.get("type") == "function_call_output"]
        if sorted(calls) != sorted(results):
            return error(400, f"The calls {calls} do not match the results {results}.")
        return self.stage.reply(json.dumps(sent))
