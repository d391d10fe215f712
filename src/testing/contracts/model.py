"""What goalloop relies on in a `Model`."""

import asyncio
import json
from collections.abc import Callable
from typing import Literal

import pytest

from ...application.ports.model import Message, Model, Request, ToolSpec
from ...domain.errors import ModelError
from ...domain.events import ToolCall
from ...domain.usage import Usage
from ..scripted import tool_call

Behaviour = str | list[ToolCall] | Literal[401, 503] | None
Serving = Callable[[Behaviour], Model]

_QUESTION = [Message("system", "Be brief."), Message("user", "What does the file say?")]
_READ = ToolSpec(
    "read", "Reads a file.", {"type": "object", "properties": {"path": {"type": "string"}}}
)


class ModelContract:
    """Subclass it with a fixture `serving`: a function that makes your model, with a backend that
    meets every request with a text, a list of tool calls, an HTTP status, or for `None`, silence.
    It needs pytest-asyncio.
    """

    pytestmark = pytest.mark.asyncio

    async def test_it_has_a_name_and_an_address(self, serving: Serving) -> None:
        model = serving("Hello.")
        assert isinstance(model, Model)
        assert model.name.strip()
        assert model.address.strip()

    async def test_an_answer_comes_back_as_written(self, serving: Serving) -> None:
        text = 'Two lines,\n"quoted", é 報告 🎯'
        reply = await serving(text).complete(Request(_QUESTION), None)
        assert (reply.text, list(reply.calls), reply.finish) == (text, [], "stop")

    async def test_what_it_streams_adds_up_to_the_answer(self, serving: Serving) -> None:
        pieces: list[str] = []
        reply = await serving("One two three.").complete(Request(_QUESTION), pieces.append)
        assert "".join(pieces) == reply.text == "One two three."

    @pytest.mark.parametrize("on_text", [None, len], ids=["whole", "streamed"])
    async def test_tool_calls_come_back_in_order(
        self, serving: Serving, on_text: Callable[[str], None] | None
    ) -> None:
        model = serving([tool_call("read", path="a"), tool_call("read", path="é")])
        reply = await model.complete(Request(_QUESTION, [_READ]), on_text)
        asked = [(call.name, json.loads(call.arguments)) for call in reply.calls]
        assert asked == [("read", {"path": "a"}), ("read", {"path": "é"})]
        assert reply.finish == "stop"

    async def test_it_takes_tool_results_and_a_schema(self, serving: Serving) -> None:
        call = tool_call("read", path="a").but(call_id="call00001")
        step = [Message("assistant", "", [call]), Message("tool", "42", call_id=call.call_id)]
        request = Request([*_QUESTION, *step], [_READ], {"type": "object"})
        reply = await serving('{"says": 42}').complete(request, None)
        assert json.loads(reply.text) == {"says": 42}

    @pytest.mark.parametrize(("status", "kind"), [(503, "outage"), (401, "fatal")])
    async def test_a_failure_says_whether_to_try_again(
        self, serving: Serving, status: Literal[401, 503], kind: str
    ) -> None:
        with pytest.raises(ModelError) as failure:
            await serving(status).complete(Request(_QUESTION), None)
        assert failure.value.kind == kind

    async def test_a_call_can_be_cancelled(self, serving: Serving) -> None:
        calling = asyncio.create_task(serving(None).complete(Request(_QUESTION), None))
        await asyncio.wait([calling], timeout=0.1)
        calling.cancel()
        await asyncio.wait([calling], timeout=30)
        assert calling.cancelled()

    async def test_the_price_is_known_before_the_first_call_or_never(
        self, serving: Serving
    ) -> None:
        """`max_cost` is accepted or refused on the cost of no tokens."""
        model = serving("Hello.")
        nothing, much = model.cost(Usage()), model.cost(Usage(input_tokens=9, output_tokens=9))
        if nothing is None or much is None:
            assert nothing is much
        else:
            assert 0 <= nothing <= much
