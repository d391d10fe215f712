"""The loop: decide, perform, append."""

import asyncio
import logging
import sys
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..domain import next_action as act
from ..domain.errors import (
    GoalLoopError,
    InvalidInputError,
    ModelError,
    StoreError,
    ThreadBusyError,
    describe,
)
from ..domain.events import EndReason, Event, Paused, RunEnded, ToolStarted
from ..domain.thread import Thread
from ..domain.usage import NO_USAGE
from .blueprint import Blueprint
from .chunks import FinishChunk, RunResult, chunk_of, finish_of
from .evaluation import Evaluator
from .examiner import Examiner
from .executor_step import ExecutorStep
from .lease import Leases
from .live_run import LiveRun
from .meter import Meter
from .model_step import ModelStep
from .order import Order
from .outbox import Outbox
from .preflight import preflight
from .task_check import check_task
from .tool_use import use_tool
from .tools import ToolContext

logger = logging.getLogger(__name__)


class Runner:
    def __init__(self, agent: Blueprint, run: LiveRun, order: Order, outbox: Outbox) -> None:
        self._agent = agent
        self._run = run
        self._order = order
        self._outbox = outbox
        owner = run.thread.resource_id if run.thread.version else order.caller.resource_id
        self._context = ToolContext(order.thread_id, owner, order.request_context, "")
        self._meter = Meter(run, "agent", agent.names, order.request_context)
        self._policy = act.Policy(
            defaults=agent.goal.limits,
            tools=agent.tools.traits,
            max_steps=agent.max_steps,
            max_wait=order.max_wait,
            checks_task=order.task is not None,
        )
        self._finish: FinishChunk | None = None
        self._error: GoalLoopError | None = None

    async def run(self, leases: Leases) -> RunResult:
        run = self._run
        who = {"agent_id": self._agent.id, "agent_name": self._agent.name}
        with run.tracer.span("run", thread_id=self._order.thread_id, **who) as facts:
            try:
                await self._begin(leases.seconds)
                with leases.hold(run.id, run.thread.id):
                    await self._loop()
            except ThreadBusyError:
                if not run.erased:
                    raise
                self._finish_unrecorded("cleared")
            finally:
                await self._let_go()
            assert self._finish
            facts.update(reason=self._finish.payload.reason)
            logger.info("Run on thread %r ended: %s", run.thread.id, self._finish.payload.reason)
            if self._error:
                raise self._error
            return self._finish.payload

    async def _begin(self, lease: float) -> None:
        run, order = self._run, self._order
        if not order.only_if_due:
            await self._preflight()
        run.listen(self._publish)
        now = run.clock.now()
        await run.begin(partial(order.opening, run.id, self._policy, now), order.caller, lease)
        if order.caller.key and not run.holds_thread:
            # A job delivered again: its message is stored, but its work may be unfinished.
            await run.refresh()
            again = replace(order, caller=replace(order.caller, key=None), repeat=True)
            await run.begin(partial(again.opening, run.id, self._policy, now), again.caller, lease)
        if not run.holds_thread:
            action = act.next_action(run.thread, self._policy, now)
            text = await run.answer() if order.caller.key else ""
            self._finish_unrecorded(getattr(action, "reason", "waiting"), text)

    async def _preflight(self) -> None:
        try:
            await preflight(self._agent, self._run, self._meter, self._context, self._order.task)
        except GoalLoopError:
            raise
        except Exception as error:
            raise _as_ours(error) from error

    async def _loop(self) -> None:
        run, agent, order, write = self._run, self._agent, self._order, self._outbox.write
        judge_meter = Meter(run, "judge", agent.names, order.request_context)
        examiner = Examiner(run, judge_meter, agent.goal.judge_timeout)
        evaluator = Evaluator(agent, run, examiner, self._context, self._outbox.put)
        step = (
            ExecutorStep(agent, run, self._context, write)
            if agent.executor
            else ModelStep(agent, run, self._meter, write)
        )
        if order.only_if_due and run.holds_thread:
            # With no caller to refuse, the objective pauses and says why.
            await run.catch_up()
            await self._take(self._preflight())
        while self._finish is None:
            match await self._decide():
                case act.TakeStep():
                    await self._take(step.take())
                case act.Evaluate():
                    await run.tasks.step(evaluator.evaluate())
                case act.CheckTask() if order.task:
                    await run.tasks.step(check_task(order.task, run, examiner))
                case act.Record(events):
                    await self._record(events)
                case act.AwaitTools():
                    await run.tasks.news.wait()
                case act.Sleep(seconds):
                    await self._sleep(seconds)
                case act.Stop(reason, error):
                    await self._end(reason, error)

    async def _decide(self) -> act.Action:
        run, outbox = self._run, self._outbox
        await run.catch_up()
        while outbox.ahead_of_reader:
            with run.resting():
                may_be_stale = await outbox.wait_for_reader()
            if may_be_stale:
                await run.refresh()
            await run.catch_up()
        if run.thread.goal:
            self._error = None  # it was resumed or replaced while the run's tools finished
        if self._error:
            return act.stop(run.thread, "paused" if run.focus else "failed", describe(self._error))
        action = act.next_action(run.thread, self._policy, run.clock.now())
        if run.leaving and not isinstance(action, act.Stop):
            return act.stop(run.thread, "handed_over")
        return action

    async def _take(self, step: Coroutine[None, None, None]) -> None:
        run = self._run
        try:
            await run.tasks.step(step)
        except Exception as error:
            if run.tasks.failure or isinstance(error, StoreError):
                raise
            why = describe(error)

            def pause(thread: Thread) -> Sequence[Event]:
                goal = thread.goal if thread.goal_id == run.focus else None
                return goal.pause("model_failed", why) if goal else ()

            paused = any(isinstance(event, Paused) for event in await run.decide(pause))
            if paused or not run.focus:
                self._error = _as_ours(error)

    async def _record(self, events: list[Event]) -> None:
        run, decided_on = self._run, self._run.thread
        recorded = await run.decide(lambda thread: events if thread is decided_on else ())
        started = {event.call_id for event in recorded if isinstance(event, ToolStarted)}
        for each in run.thread.conversation.calls:
            if each.call.call_id in started:
                run.tasks.spawn(use_tool(self._agent, run, self._context, each))

    async def _sleep(self, seconds: float) -> None:
        run, tasks = self._run, self._run.tasks
        sleeping, news = tasks.spawn(run.clock.sleep(seconds)), tasks.spawn(tasks.news.wait())
        with run.resting():
            await asyncio.wait([sleeping, news], return_when=asyncio.FIRST_COMPLETED)
        sleeping.cancel()
        news.cancel()

    async def _end(self, reason: EndReason, error: str | None) -> None:
        """Only if nothing has come in meanwhile: a message that races with the end is answered."""
        run, decided_on = self._run, self._run.thread
        ended = RunEnded(run_id=run.id, reason=reason, text=await run.answer(), error=error)
        await run.decide(lambda thread: [ended] if thread is decided_on else (), release=True)

    async def _let_go(self) -> None:
        """After a failure of the store the lease is left to lapse, so the run counts as dead."""
        run = self._run
        await run.tasks.wind_down()
        if run.holds_thread and not isinstance(sys.exception(), StoreError):
            ended = RunEnded(run_id=run.id, reason="handed_over" if run.leaving else "cancelled")
            with suppress(StoreError, ThreadBusyError):
                await run.decide(lambda _: [ended], release=True)
        run.close()

    def _publish(self, event: Event) -> None:
        run = self._run
        own_end = isinstance(event, RunEnded) and event.run_id == run.id
        if own_end or (run.holds_thread and self._outbox.has_reader):
            chunk = chunk_of(event, run.thread)
            if isinstance(chunk, FinishChunk):
                self._finish = chunk
            if chunk:
                self._outbox.put(chunk)

    def _finish_unrecorded(self, reason: EndReason, text: str = "") -> None:
        ended = RunEnded(run_id=self._run.id, reason=reason, text=text)
        self._finish = finish_of(ended, self._run.thread, NO_USAGE)
        self._outbox.put(self._finish)


def _as_ours(error: Exception) -> GoalLoopError:
    if isinstance(error, ModelError | InvalidInputError):
        return error
    failure = ModelError(describe(error))
    failure.__cause__ = error
    return failure
