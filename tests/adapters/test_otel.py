import logging
import subprocess
import sys
from textwrap import dedent

import pytest
from injector import Injector, InstanceProvider
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as conventions

from goalloop import Agent, GoalConfig, GoalLoopModule, ModelError, SyncAgent, Tracer
from goalloop.adapters.otel import OpenTelemetryTracer
from goalloop.testing import ScriptedJudge, ScriptedModel, tool_call
from tests.support.server import error, verdict

SECRET = "s3cr3t"


class Tracing:
    def __init__(self):
        self.provider, exporter = TracerProvider(), InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(exporter))
        self.spans = exporter.get_finished_spans
        self.injector = Injector([GoalLoopModule(":memory:")])
        self.injector.binder.bind(Tracer, InstanceProvider(OpenTelemetryTracer(self.provider)))

    def named(self, name):
        return next(span for span in self.spans() if span.name == name)

    def tree(self):
        names = {span.context.span_id: span.name for span in self.spans()}
        return [(span.name, span.parent and names[span.parent.span_id]) for span in self.spans()]


@pytest.fixture
def tracing():
    return Tracing()


def fetch(url: str) -> str:
    raise ConnectionError(url)


@pytest.fixture
async def traced(tracing, server, caplog):
    """A goal whose every text and key is the secret, with a failing tool."""
    caplog.set_level(logging.DEBUG, "goalloop")
    model = server.chat("writer", tool_call("fetch", url=SECRET), SECRET, api_key=SECRET)
    goal = GoalConfig(judge=server.responses("critic", verdict("done", SECRET)), prompt=SECRET)
    settings = {"name": "Worker", "instructions": SECRET, "injector": tracing.injector}
    async with Agent("worker", model=model, tools=[fetch], goal=goal, **settings) as agent:
        await agent.set_objective(SECRET, thread_id="t")
        await agent.run(SECRET, thread_id="t", request_context={"key": SECRET})
    return tracing


async def test_calls_tools_and_evaluations_nest_under_their_run(traced):
    assert traced.tree() == [
        ("chat writer", "invoke_agent Worker"),
        ("execute_tool fetch", "invoke_agent Worker"),
        ("chat writer", "invoke_agent Worker"),
        ("chat critic", "evaluate critic"),
        ("evaluate critic", "invoke_agent Worker"),
        ("invoke_agent Worker", None),
    ]


async def test_attributes_follow_the_genai_conventions(traced):
    standard = {value for name, value in vars(conventions).items() if name.startswith("GEN_AI")}
    used = {name for span in traced.spans() for name in span.attributes}
    assert {name for name in used if not name.startswith("goalloop.")} - standard == {"error.type"}

    operations = conventions.GenAiOperationNameValues
    expected = {
        "invoke_agent Worker": {
            conventions.GEN_AI_OPERATION_NAME: operations.INVOKE_AGENT.value,
            conventions.GEN_AI_AGENT_ID: "worker",
            conventions.GEN_AI_CONVERSATION_ID: "t",
            "goalloop.reason": "done",
        },
        "chat critic": {
            conventions.GEN_AI_OPERATION_NAME: operations.CHAT.value,
            conventions.GEN_AI_PROVIDER_NAME: conventions.GenAiProviderNameValues.OPENAI.value,
            conventions.GEN_AI_REQUEST_MODEL: "critic",
            conventions.GEN_AI_USAGE_INPUT_TOKENS: 100,
            conventions.GEN_AI_USAGE_OUTPUT_TOKENS: 10,
            "goalloop.role": "judge",
        },
        "execute_tool fetch": {
            conventions.GEN_AI_OPERATION_NAME: operations.EXECUTE_TOOL.value,
            conventions.GEN_AI_TOOL_NAME: "fetch",
            "error.type": "tool_error",
        },
        "evaluate critic": {conventions.GEN_AI_EVALUATION_SCORE_LABEL: "done"},
    }
    for name, attributes in expected.items():
        assert {key: traced.named(name).attributes[key] for key in attributes} == attributes
    assert traced.named("chat critic").kind == trace.SpanKind.CLIENT


async def test_neither_spans_nor_log_records_hold_content(traced, caplog):
    logged = "".join(record.getMessage() for record in caplog.get_records("setup"))

    assert "Run on thread 't' ended: done" in logged
    assert SECRET not in logged + "".join(span.to_json() for span in traced.spans())


async def test_a_failure_is_marked_by_its_type_alone(tracing, server):
    model = server.chat("writer", error(400, f"Refused: {SECRET}"))
    async with Agent(model=model, injector=tracing.injector) as agent:
        with pytest.raises(ModelError, match=SECRET):
            await agent.run("Hello", thread_id="t")

    outcomes = [(span.status.is_ok, span.attributes["error.type"]) for span in tracing.spans()]
    assert outcomes == [(False, "ModelError")] * 2
    assert SECRET not in "".join(span.to_json() for span in tracing.spans())


async def test_reaching_a_limit_is_no_error(tracing, server):
    goal = GoalConfig(judge=server.chat("critic", verdict("done")), max_tokens=1)
    async with Agent(model=server.chat("writer", "Hi"), goal=goal, injector=tracing.injector) as a:
        await a.set_objective("Greet", thread_id="t")
        assert (await a.run(thread_id="t")).objective.pause_reason == "max_tokens"

    assert tracing.named("evaluate critic").status.is_ok


def test_a_sync_run_joins_its_callers_trace(tracing):
    goal = GoalConfig(judge=ScriptedJudge(["done"]))
    with (
        SyncAgent(model=ScriptedModel(["Hi"]), goal=goal, injector=tracing.injector) as agent,
        tracing.provider.get_tracer("host").start_as_current_span("request"),
    ):
        list(agent.stream("Hello", thread_id="t"))

    assert ("invoke_agent agent", "request") in tracing.tree()


def test_it_is_silent_until_the_host_sets_up_tracing_or_logging():
    program = """
        import logging
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        from goalloop import ModelError, SyncAgent
        from goalloop.testing import FakeClock, ScriptedModel

        model = ScriptedModel([ModelError("Busy.", "outage"), "Hi"] * 2)
        with SyncAgent(model=model, store=":memory:", clock=FakeClock()) as agent:
            agent.run("Hello")
            logging.basicConfig(format="%(name)s")
            provider = TracerProvider()
            names = export.ConsoleSpanExporter(formatter=lambda span: span.name + ",")
            provider.add_span_processor(export.SimpleSpanProcessor(names))
            trace.set_tracer_provider(provider)
            agent.run("Hello")
    """
    done = subprocess.run([sys.executable, "-c", dedent(program)], capture_output=True, text=True)

    assert done.stderr == "goalloop.application.meter\n"
    assert done.stdout == "chat scripted,chat scripted,invoke_agent agent,"
