"""Writes format-1.jsonl: one thread that holds every type of event, and every field of each.

    python -m tests.data.write_log

Add new events at the end. If a line that is already there changes, so has the storage format.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from goalloop import CriterionResult, Ledger, ToolCall, Usage, Verdict
from goalloop.application.log import Erasure, blank, seal
from goalloop.domain import events as e
from goalloop.domain.options import Limits, Options
from goalloop.domain.verdict import Result
from goalloop.domain.window import Window

LOG = Path(__file__).with_name("format-1.jsonl")
START = datetime(2030, 1, 1, tzinfo=UTC)

USAGE = Usage(input_tokens=100, cached_tokens=40, output_tokens=10, reasoning_tokens=4, cost=0.25)
AGENT = {"usage": Ledger(agent=USAGE), "active_ms": 1500.5}
JUDGE = {"usage": Ledger(judge=USAGE.but(estimated=True)), "active_ms": 250.0}
LIMITS = Limits(max_runs=5, max_tokens=9000, max_cost=2.5, max_duration=600.0)
OPTIONS = Options(judge="openai/j", prompt="Be fair.", criteria=["Live"], checks=["tests"])
CALL = ToolCall(call_id="c1", name="deploy", arguments='{"to":"prod"}', provider_id="p1", echo=[1])
CHECK = Result(name="tests", score=1.0, passed=True, reason="Exit code 0.", duration=12.5)
WAITING = Verdict("waiting", "Rolling out.", wait_seconds=60.0, score=0.5)
DONE = Verdict("done", "It answers.", criteria=[CriterionResult(name="Live", passed=True)])
EVALUATION = e.Evaluation(
    set_at=4,
    seen=20,
    answer=20,
    window=Window(start=4),
    case_limit=120_000,
    judge="j",
    options=OPTIONS.but(**vars(LIMITS)),
    checks=[CHECK],
)

ERASED = [e.MessageReceived(text="Forget me"), e.ModelReplied(text="Yes", seen=1, **AGENT)]
KEPT = [
    e.ObjectiveSet(text="Déploie 報告 🎯 \0", options=OPTIONS, defaults=Limits(), key="0" * 64),
    e.MetadataSet(metadata={"ticket": 7, "tags": ["a", None]}),
    e.OptionsUpdated(options=OPTIONS.but(max_runs=3), changed=["max_runs"], actor="alice"),
    e.DefaultsChanged(defaults=LIMITS),
    e.MessageReceived(text="Begin"),
    e.RunStarted(run_id="r1"),
    e.CallFailed(role="agent", model="m", error="Busy."),
    e.HistoryTrimmed(window=Window(start=8, whole_from=9, pinned=(4,), omitted=1)),
    e.ModelReplied(text="", seen=11, kind="tool_calls", model="m", echo={"k": "v"}, **AGENT),
    e.ToolRequested(call=CALL),
    e.ApprovalRequested(call=CALL),
    e.ApprovalAnswered(call_id="c1", approved=True, actor="alice"),
    e.ToolStarted(call_id="c1"),
    e.ToolReturned(call=CALL, requested=13, result="Deployed."),
    e.NotesSaved(text="Watch the rollout."),
    e.UsageRecorded(**AGENT),
    e.ModelReplied(text="It is live.", seen=19),
    e.TaskChecked(outcome="passed", iteration=1, max_runs=5, results=[CHECK], reason="Fine."),
    e.EvaluationSkipped(),
    e.EvaluationFailed(evaluation=EVALUATION, error="Timed out.", timed_out=True, final=False),
    e.EvaluationDiscarded(evaluation=EVALUATION, verdict=DONE, why="a message overtook it"),
    e.JudgeLooked(call=CALL, result="Not yet.", failed=True),
    e.EvaluationRecorded(
        evaluation=EVALUATION,
        verdict=WAITING,
        outcome=WAITING,
        fingerprint=1,
        pause_reason="stalled",
        **JUDGE,
    ),
    e.Paused(reason="stalled", detail="The same again."),
    e.RunEnded(run_id="r1", reason="paused", text="It is live.", error="Stalled."),
    e.Resumed(),
    e.WaitStarted(until=START + timedelta(seconds=31)),
    e.WaitEnded(),
    e.AttemptStarted(seen=31),
    e.StateSaved(state=["a", "b"]),
    e.StateSaved(state=["c"], appended=True, dropped=1),
    e.StepReported(model="m", **AGENT),
    e.EvaluationRecorded(evaluation=EVALUATION, verdict=DONE, outcome=DONE, fingerprint=2, **JUDGE),
    e.Completed(),
    e.Cleared(),
]


def lines():
    owners = {"thread_id": "t", "resource_id": "acme", "agent_id": "worker", "command_id": "c"}
    version, head, erasure = 0, "", Erasure()

    def sealed(event):
        nonlocal version, head
        version += 1
        time = START + timedelta(seconds=version)
        event, record = seal(event.but(version=version, time=time, previous=head, **owners))
        head = event.hash
        return event, record

    for event, record in map(sealed, ERASED):
        erasure.add(event)
        yield blank(record).data
    for event in (erasure.event(), *(each.but(objective_id="o1") for each in KEPT)):
        yield sealed(event)[1].data


if __name__ == "__main__":
    LOG.write_bytes(b"".join(line + b"\n" for line in lines()))
