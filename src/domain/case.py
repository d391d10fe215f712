"""All that a judge is shown for one evaluation."""

from functools import cached_property

from pydantic import Field

from .text import clip, tagged
from .value import Text, Value
from .verdict import Result


class UserMessage(Value):
    text: Text
    before_objective: bool = False

    @cached_property
    def rendered(self) -> str:
        return tagged("user", self.text, "before-this-objective" if self.before_objective else "")


class Evidence(Value):
    """A tool call and its result."""

    name: Text
    arguments: Text
    result: Text
    failed: bool = False

    @cached_property
    def rendered(self) -> str:
        call = tagged("call", f"{self.name} {self.arguments}")
        return call + tagged("output", self.result, "failed" if self.failed else "")


class Omission(Value):
    """Says what the case leaves out at this point."""

    note: str

    @cached_property
    def rendered(self) -> str:
        return tagged("note", self.note)


Entry = UserMessage | Evidence | Omission


class Case(Value):
    """`record` holds the user's messages and the evidence in the order that they happened.

    `answer` is whole, as a check of a part would prove nothing. A model reads `shown_answer`.
    """

    objective: Text
    criteria: list[Text] = Field(default_factory=list)
    record: list[Entry] = Field(default_factory=list)
    checks: list[Result] = Field(default_factory=list)
    answer: Text = ""
    answer_limit: int | None = None

    @property
    def shown_answer(self) -> str:
        return clip(self.answer, self.answer_limit or len(self.answer))

    @property
    def messages(self) -> list[str]:
        return [entry.text for entry in self.record if isinstance(entry, UserMessage)]

    @property
    def evidence(self) -> list[Evidence]:
        return [entry for entry in self.record if isinstance(entry, Evidence)]

    def render(self) -> str:
        """The text that a model reads. What changes from one evaluation to the next comes last."""
        return "\n".join(
            [
                tagged("objective", self.objective),
                *[tagged("criterion", criterion) for criterion in self.criteria],
                *[entry.rendered for entry in self.record],
                *[
                    tagged("check", f"{c.name}: {c.reason}", "passed" if c.passed else "failed")
                    for c in self.checks
                ],
                tagged("answer", self.shown_answer, "unverified-claim"),
            ]
        )

    def __str__(self) -> str:
        return self.render()
