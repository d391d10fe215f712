"""Keep an AI agent working toward a durable objective until it is met or a budget runs out."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING

from .adapters.openai import OpenAIChat, OpenAIResponses
from .adapters.process import CommandCheck
from .adapters.store import open_store
from .agent import Agent
from .application.chunks import Chunk, GoalEvaluationPayload, RunResult
from .application.config import GoalConfig, IsTaskComplete
from .application.judges import ChecksJudge, RubricScorer
from .application.meter import Meter
from .application.ports.clock import Clock
from .application.ports.executor import Executor, NeedsApproval, Turn, reports_usage
from .application.ports.judge import Judge
from .application.ports.model import Message, Model, ModelNames, Prices, Reply, Request
from .application.ports.store import EventStore
from .application.ports.tracer import Tracer
from .application.projections import (
    ObjectivePage,
    ObjectiveView,
    ThreadSummary,
    active_durations,
)
from .application.rejudging import Rejudgement
from .application.tools import Tool, ToolContext
from .application.worker import Worker
from .bootstrap import Audit, GoalLoopModule, ObjectiveService
from .domain.case import Case, Evidence, UserMessage
from .domain.errors import (
    AccessDeniedError,
    BudgetExhaustedError,
    GoalLoopError,
    InvalidInputError,
    ModelError,
    RunInterruptedError,
    StoreError,
    TamperedError,
    ThreadBusyError,
)
from .domain.events import (
    Cleared,
    Completed,
    Erased,
    EvaluationRecorded,
    Event,
    ObjectiveSet,
    OptionsUpdated,
    Paused,
    Resumed,
    ToolCall,
)
from .domain.objective import Objective
from .domain.usage import Ledger, Usage
from .domain.verdict import CriterionResult, Verdict
from .sync import SyncAgent

if TYPE_CHECKING:
    from .adapters.executors.command import CommandExecutor as CommandExecutor
    from .adapters.executors.langgraph import LangGraphExecutor as LangGraphExecutor
    from .adapters.executors.openai_agents import OpenAIAgentsExecutor as OpenAIAgentsExecutor
    from .adapters.executors.pydantic_ai import PydanticAIExecutor as PydanticAIExecutor
    from .adapters.mcp import mcp_tools as mcp_tools
    from .adapters.web import goal_router as goal_router
else:
    # Not `lazy from`, with which `help(goalloop)` would fail on a missing extra.
    _IMPORTED_AT_FIRST_USE = {
        "CommandExecutor": ".adapters.executors.command",
        "LangGraphExecutor": ".adapters.executors.langgraph",
        "OpenAIAgentsExecutor": ".adapters.executors.openai_agents",
        "PydanticAIExecutor": ".adapters.executors.pydantic_ai",
        "goal_router": ".adapters.web",
        "mcp_tools": ".adapters.mcp",
    }

    def __getattr__(name):
        if name not in _IMPORTED_AT_FIRST_USE:
            raise AttributeError(f"module 'goalloop' has no attribute {name!r}")
        return getattr(import_module(_IMPORTED_AT_FIRST_USE[name], __name__), name)


logging.getLogger(__name__).addHandler(logging.NullHandler())

__all__ = [
    "AccessDeniedError",
    "Agent",
    "Audit",
    "BudgetExhaustedError",
    "Case",
    "ChecksJudge",
    "Chunk",
    "Cleared",
    "Clock",
    "CommandCheck",
    "Completed",
    "CriterionResult",
    "Erased",
    "EvaluationRecorded",
    "Event",
    "EventStore",
    "Evidence",
    "Executor",
    "GoalConfig",
    "GoalEvaluationPayload",
    "GoalLoopError",
    "GoalLoopModule",
    "InvalidInputError",
    "IsTaskComplete",
    "Judge",
    "Ledger",
    "Message",
    "Meter",
    "Model",
    "ModelError",
    "ModelNames",
    "NeedsApproval",
    "Objective",
    "ObjectivePage",
    "ObjectiveService",
    "ObjectiveSet",
    "ObjectiveView",
    "OpenAIChat",
    "OpenAIResponses",
    "OptionsUpdated",
    "Paused",
    "Prices",
    "Rejudgement",
    "Reply",
    "Request",
    "Resumed",
    "RubricScorer",
    "RunInterruptedError",
    "RunResult",
    "StoreError",
    "SyncAgent",
    "TamperedError",
    "ThreadBusyError",
    "ThreadSummary",
    "Tool",
    "ToolCall",
    "ToolContext",
    "Tracer",
    "Turn",
    "Usage",
    "UserMessage",
    "Verdict",
    "Worker",
    "active_durations",
    "open_store",
    "reports_usage",
]
