"""Fakes for the ports, and given/when/then. The contract suites are in `.contracts`."""

from .clock import FakeClock
from .scenario import given
from .scripted import ScriptedJudge, ScriptedModel, tool_call

__all__ = ["FakeClock", "ScriptedJudge", "ScriptedModel", "given", "tool_call"]
