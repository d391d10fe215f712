"""What clients send, and what they get besides views. The domain vets the values."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, SerializeAsAny
from pydantic.alias_generators import to_camel

from ...application.chunks import Chunk
from ...domain.events import Event
from ...domain.inputs import MAX_CRITERIA, MAX_ID, MAX_MESSAGE, MAX_OBJECTIVE
from ...domain.options import Options
from ...domain.value import Value
from .problems import Problem


class Body(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", strict=True)


class OptionChanges(Body):
    """Only the options given are written, and null removes the objective's own value."""

    judge: str | None = Field(None, max_length=MAX_ID)
    prompt: str | None = Field(None, max_length=MAX_OBJECTIVE)
    criteria: list[str] | None = Field(None, max_length=MAX_CRITERIA)
    checks: list[str] | None = Field(None, max_length=MAX_CRITERIA)
    max_runs: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)
    max_cost: float | None = Field(None, gt=0, description="US dollars")
    max_duration: float | None = Field(None, gt=0, description="Active seconds")

    def options(self) -> dict[str, Any]:
        return self.model_dump(include=set(Options.model_fields), exclude_unset=True)


class NewObjective(OptionChanges):
    """A message makes the thread due for a worker."""

    objective: str = Field(min_length=1, max_length=MAX_OBJECTIVE)
    message: str | None = Field(None, min_length=1, max_length=MAX_MESSAGE)


class NewMessage(Body):
    text: str = Field(min_length=1, max_length=MAX_MESSAGE)


class NewRun(Body):
    """With no message, the run carries on where the thread stands."""

    message: str | None = Field(None, min_length=1, max_length=MAX_MESSAGE)


class HistoryPage(Value):
    """Pass `nextAfter` as `after` for the next page. It is null on the last."""

    items: list[SerializeAsAny[Event]]
    next_after: int | None


_AS_JSON_TEXT = GetPydanticSchema(
    get_pydantic_json_schema=lambda schema, describe: {
        "type": "string",
        "contentMediaType": "application/json",
        "contentSchema": describe(schema),
    }
)


class StreamEvent(BaseModel):
    """A server-sent event. A stored chunk has its version as `id`. A problem ends the stream."""

    id: str | None = None
    event: Literal["message", "problem"] = "message"
    data: Annotated[Chunk | Problem, _AS_JSON_TEXT]
