"""What every executor must do. Subclass `ExecutorContract`, and run it with pytest-asyncio."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from ...agent import Agent
from ...application.chunks import RunResult
from ...application.config import GoalConfig
from ...application.ports.executor import Executor
from ...bootstrap import Audit
from ...domain.events import ToolCall
from ..scripted import ScriptedJudge, tool_call

Reply = str | Sequence[ToolCall]
_THREAD = "contract"
_OBJECTIVE = "Write the almanac"


class Stage:
    """The model and the tools that the agent under test is to use."""

    def __init__(self) -> None:
        self.replies: list[Reply] = ["Finished."]
        self.requests: list[str] = []
        self.effects: list[str] = []
        self.slow_began = asyncio.Event()
        self.slow_may_end = asyncio.Event()

    def reply(self, request: str) -> Reply:
        """The model. Given all that it is sent, as text, it answers or calls tools."""
        self.requests.append(request)
        return self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]

    async def write(self, text: str) -> str:
        """Write a text."""
        if text == "slow":
            self.slow_began.set()
            await self.slow_may_end.wait()
        self.effects.append(text)
        return f"wrote-{text}"

    async def pay(self, amount: int) -> str:
        """Pay an amount. This needs approval."""
        self.effects.append(f"paid-{amount}")
        return f"paid-{amount}"


class ExecutorContract:
    """For any executor. The subclasses below add the rules for tools and approvals."""

    pytestmark = pytest.mark.asyncio

    def new_executor(self, stage: Stage) -> Executor:
        """A new executor, as after a restart, around an agent that uses `stage`."""
        raise NotImplementedError

    @pytest.fixture(autouse=True)
    def _set_the_stage(self, tmp_path: Path) -> None:
        self.stage = Stage()
        self.judge = ScriptedJudge(["done"])
        self.store = str(tmp_path / "contract.db")

    def agent(self, **settings: Any) -> Agent:
        executor, goal = self.new_executor(self.stage), GoalConfig(judge=self.judge)
        return Agent(executor=executor, goal=goal, store=self.store, **settings)

    async def start(self, agent: Agent, *replies: Reply, **options: Any) -> RunResult:
        self.stage.replies = list(replies)
        await agent.set_objective(_OBJECTIVE, thread_id=_THREAD, **options)
        return await agent.run("Use blue ink", thread_id=_THREAD, request_context={"key": "s3cr3t"})

    async def carry_on(self, message: str | None = None) -> RunResult:
        """A run by a new agent, which shares only the store with those before it."""
        async with self.agent() as agent:
            return await agent.run(message, thread_id=_THREAD, request_context={"key": "s3cr3t"})

    def times_sent(self, *texts: str) -> list[int]:
        return [self.stage.requests[-1].count(text) for text in texts]

    def evidence(self) -> list[str]:
        return [each.result for each in self.judge.cases[-1].evidence if not each.failed]

    async def test_attempts_follow_each_other_and_no_input_is_lost_or_doubled(self) -> None:
        self.judge = ScriptedJudge(["continue", "continue", "done"])
        async with self.agent() as agent:
            result = await self.start(agent, "Draft one.", "Draft two.", "Draft three.")
        assert (result.reason, result.text) == ("done", "Draft three.")
        assert len(self.stage.requests) == 3
        assert self.times_sent(_OBJECTIVE, "Use blue ink", "Draft two.") == [1, 1, 1]
        assert "Scripted: continue." in self.stage.requests[-1]

    async def test_the_conversation_outlasts_a_restart_between_attempts(self) -> None:
        self.judge = ScriptedJudge(["waiting", "done"])
        async with self.agent() as agent:
            assert (await self.start(agent, "Which year?", "Finished.")).reason == "waiting"
        assert (await self.carry_on("The leap one")).reason == "done"
        assert self.times_sent(_OBJECTIVE, "Use blue ink", "Which year?", "The leap one") == [1] * 4

    async def test_one_thread_never_shows_in_another(self) -> None:
        async with self.agent() as agent:
            await self.start(agent, "Finished.")
            await agent.run("Hello", thread_id="another")
        assert self.times_sent("Hello", _OBJECTIVE, "Use blue ink") == [1, 0, 0]

    async def test_runs_without_a_thread_share_nothing(self) -> None:
        async with self.agent() as agent:
            await agent.run("Use blue ink")
            assert (await agent.run("Hello")).text == "Finished."
        assert self.times_sent("Hello", "Use blue ink") == [1, 0]


class ToolExecutorContract(ExecutorContract):
    """For an executor that reports usage, and whose agent has the tool `stage.write`."""

    async def test_the_judge_sees_each_tool_call_once(self) -> None:
        self.judge = ScriptedJudge(["continue", "done"])
        async with self.agent() as agent:
            await self.start(agent, _write("a"), "Half.", _write("b", "c"), "Finished.")
        assert sorted(self.evidence()) == ["wrote-a", "wrote-b", "wrote-c"]

    async def test_a_token_limit_stops_the_attempt_before_the_next_call(self) -> None:
        async with self.agent() as agent:
            result = await self.start(agent, _write("a"), "Finished.", max_tokens=1)
            assert result.objective
            assert (result.objective.pause_reason, len(self.stage.requests)) == ("max_tokens", 1)
            await agent.update_objective_options(thread_id=_THREAD, max_tokens=None)
            await agent.resume_objective(thread_id=_THREAD)
        assert (await self.carry_on()).reason == "done"
        assert self.stage.effects == ["a"]
        assert self.times_sent(_OBJECTIVE, "wrote-a") == [1, 1]

    async def test_an_endless_attempt_is_cut_off_at_max_steps(self) -> None:
        async with self.agent(max_steps=3) as agent:
            result = await self.start(agent, _write("again"))
        assert result.objective
        assert (result.objective.pause_reason, len(self.stage.requests)) == ("max_steps", 3)

    async def test_a_restart_in_mid_attempt_repeats_no_finished_tool(self) -> None:
        async with self.agent() as agent:
            run = await self._until_slow(agent, _write("a"), _write("slow"), "Finished.")
            run.cancel()
            await asyncio.wait([run])
        self.stage.slow_may_end.set()
        assert (await self.carry_on()).reason == "done"
        assert self.stage.effects.count("a") == 1
        assert self.times_sent(_OBJECTIVE, "Use blue ink", "wrote-a") == [1, 1, 1]

    async def test_a_pause_lets_the_tool_in_progress_finish(self) -> None:
        async with self.agent() as agent:
            run = await self._until_slow(agent, _write("slow"), "Finished.")
            await agent.pause_objective(thread_id=_THREAD)
            await asyncio.wait([run], timeout=0.6)
            self.stage.slow_may_end.set()
            assert (await run).reason == "paused"
            assert (self.stage.effects, len(self.stage.requests)) == (["slow"], 1)
            await agent.resume_objective(thread_id=_THREAD)
        assert (await self.carry_on()).reason == "done"
        assert (self.stage.effects, self.evidence()) == (["slow"], ["wrote-slow"])

    async def test_a_new_objective_takes_over_in_mid_attempt(self) -> None:
        async with self.agent() as agent:
            run = await self._until_slow(agent, _write("slow"), "Finished.")
            await agent.set_objective("Bind the atlas", thread_id=_THREAD)
            self.stage.slow_may_end.set()
            assert (await run).reason == "done"
        assert self.times_sent("Bind the atlas", "Use blue ink", "wrote-slow") == [1, 1, 1]
        assert self.evidence() == []

    async def _until_slow(self, agent: Agent, *replies: Reply) -> asyncio.Task[RunResult]:
        run = asyncio.create_task(self.start(agent, *replies))
        await asyncio.wait_for(self.stage.slow_began.wait(), 60)
        return run


class ApprovalExecutorContract(ToolExecutorContract):
    """For an executor whose agent also has `stage.pay`, which needs approval."""

    async def test_approved_calls_run_once_after_a_restart_and_declined_ones_never(self) -> None:
        async with self.agent() as agent:
            calls = [*_write("a"), tool_call("pay", amount=5), tool_call("pay", amount=7)]
            asked = (await self.start(agent, calls, "Finished.")).pending_approvals
            five, seven = sorted(asked, key=lambda call: call.arguments)
            assert "paid-5" not in self.stage.effects
            await agent.approve(five.call_id, thread_id=_THREAD)
            await agent.decline(seven.call_id, thread_id=_THREAD)
        assert (await self.carry_on()).reason == "done"
        assert sorted(self.stage.effects) == ["a", "paid-5"]
        assert sorted(self.evidence()) == ["paid-5", "wrote-a"]
        assert self.times_sent(_OBJECTIVE, "wrote-a", "paid-5") == [1, 1, 1]

    async def test_an_approval_covers_no_later_call(self) -> None:
        async with self.agent() as agent:
            [asked] = (await self.start(agent, [tool_call("pay", amount=5)])).pending_approvals
            await agent.approve(asked.call_id, thread_id=_THREAD)
        assert (await self.carry_on()).waiting_for == "approval"
        assert self.stage.effects == ["paid-5"]

    async def test_a_message_declines_the_call_and_reaches_the_next_model_call(self) -> None:
        async with self.agent() as agent:
            await self.start(agent, [*_write("a"), tool_call("pay", amount=5)], "Finished.")
        ran = len(self.stage.effects)
        assert (await self.carry_on("Spend nothing")).reason == "done"
        assert (len(self.stage.effects), len(self.stage.requests)) == (ran, 2)
        assert self.times_sent(_OBJECTIVE, "Spend nothing", "wrote-a") == [1, 1, ran]

    async def test_the_request_context_is_never_stored(self) -> None:
        async with self.agent() as agent:
            assert (await self.start(agent, [tool_call("pay", amount=5)])).pending_approvals
        async with Audit(self.store) as audit:
            assert "s3cr3t" not in "".join([line async for line in audit.export(_THREAD)])


def _write(*texts: str) -> list[ToolCall]:
    return [tool_call("write", text=text) for text in texts]
