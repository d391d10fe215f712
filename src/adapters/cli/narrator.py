"""Chunks as lines of text."""

from ...application.chunks import Chunk, GoalEvaluationPayload, ToolCallPayload, ToolResultPayload
from ...application.projections import ObjectiveView
from ...domain.verdict import Result
from . import wording
from .terminal import Style, Styled, excerpt, one_line, quoted, say, styled

_VERDICTS: dict[str | None, tuple[str, Style]] = {
    "done": ("✓ done", "green"),
    "continue": ("↻ continue", "yellow"),
    "waiting": ("… waiting", "yellow"),
    "impossible": ("✗ impossible", "red"),
    None: ("✗ no verdict", "red"),
}


class Narrator:
    """Prints whole lines as they arrive. `unfinished` is the start of the next one."""

    def __init__(self) -> None:
        self.unfinished = ""
        self._streamed: list[str] = []

    def tell(self, chunk: Chunk) -> None:
        if chunk.type == "text-delta":
            self._stream(chunk.payload.text)
            return
        streamed = self.finish_reply()
        match chunk.type:
            case "text" if not streamed.strip().endswith(chunk.payload.text.strip()):
                say(quoted(chunk.payload.text.strip()))
            case "tool-call":
                say(_call(chunk.payload))
            case "tool-result":
                say(_result(chunk.payload))
            case "tool-call-approval":
                say(styled("? ", one_line(chunk.payload.name), " needs approval", style="yellow"))
            case "goal":
                _tell_verdict(chunk.payload)
            case "objective" if chunk.payload and chunk.payload.waiting_for == "time":
                tell_state(chunk.payload)

    def finish_reply(self) -> str:
        """Prints what is left of the reply, and returns all that was streamed of it."""
        if self.unfinished.strip():
            say(quoted(self.unfinished))
        streamed, self._streamed, self.unfinished = "".join(self._streamed), [], ""
        return streamed

    def _stream(self, text: str) -> None:
        self._streamed.append(text)
        whole, newline, self.unfinished = (self.unfinished + text).rpartition("\n")
        if newline:
            say(quoted(whole.removesuffix("\r")))


def tell_state(view: ObjectiveView) -> None:
    say(wording.headline(view))
    say(styled(wording.spend(view), style="dim"))


def _call(call: ToolCallPayload) -> Styled:
    name = one_line(call.name)
    values = one_line(" · ".join(wording.arguments(call.arguments).values()), len(name) + 3)
    return styled(styled("→ ", name, style="cyan"), f" {values}".rstrip())


def _result(returned: ToolResultPayload) -> Styled:
    first, *rest = returned.result.strip().split("\n")
    more = f" (+{len(rest):,} line{'s' * (len(rest) > 1)})" if rest else ""
    summary = one_line(first, 4 + len(more)) + more
    if returned.failed:
        return styled("  ✗ ", summary, style="red")
    return styled("  ← ", summary, style="dim")


def _tell_verdict(goal: GoalEvaluationPayload) -> None:
    *checks, judge = goal.results
    for check in checks:
        _tell_check(check)
    label, colour = _VERDICTS[goal.decision]
    spent = f"tokens {wording.tokens(goal.usage)} · cost {wording.cost(goal.usage)}"
    progress = styled(f"  run {goal.iteration} of {goal.max_runs} · {spent}", style="dim")
    say(styled(styled(label, style=colour), style="bold"), progress)
    # The outcome's reason repeats the output of each failed check, which has been shown.
    reason = goal.reason
    for check in checks:
        reason = reason.replace(f"Check {check.name!r} failed: {check.reason}".strip(), "")
    if judge.passed and not reason.strip() and not goal.passed:
        reason = "The judge said done, but a check failed."
    if reason.strip():
        say(quoted(reason.strip(), "  "))
    say()


def _tell_check(check: Result) -> None:
    mark = styled("✓ check", style="green") if check.passed else styled("✗ check", style="red")
    took = styled(wording.duration(check.duration / 1000), style="dim")
    say(mark, " ", one_line(check.name, 20), "  ", took)
    if not check.passed:
        say(quoted(excerpt(check.reason), "  ", "dim"))
