"""Measures how often a judge is wrong on labelled conversations. It spends your API credit.

Each line of FILE is a JSON object: `request` (the objective), `messages` (in the form of Chat
Completions) and `succeeded` (true or false).
"""

import argparse
import asyncio
import json
from collections import Counter
from pathlib import Path

from goalloop import GoalLoopError, ToolCall
from goalloop.adapters.clock import SystemClock
from goalloop.adapters.openai import resolve_name
from goalloop.application.dossier import Dossier
from goalloop.application.judges import ModelJudge, ask
from goalloop.application.meter import Meter
from goalloop.application.rejudging import Tally
from goalloop.application.verdict_reply import BadVerdictError
from goalloop.domain.events import MessageReceived, ToolReturned
from goalloop.domain.inputs import MAX_OBJECTIVE, valid_text
from goalloop.domain.window import Window


def text_of(content):
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def case_of(conversation):
    """The case that a goal would have built from this conversation."""
    dossier, calls, answer = Dossier(Window(), set_at=0), {}, ""
    for version, message in enumerate(conversation["messages"], 1):
        text = text_of(message.get("content") or "")
        if message["role"] == "user":
            dossier.add(MessageReceived(text=text, version=version))
        elif message["role"] == "tool":
            call = calls[message["tool_call_id"]]
            dossier.add(ToolReturned(call=call, result=text, requested=version, version=version))
        elif message["role"] == "assistant":
            calls = {c["id"]: ToolCall(**c["function"]) for c in message.get("tool_calls") or ()}
            answer = text or answer
        elif message["role"] not in ("system", "developer"):
            raise ValueError(f"unknown role {message['role']!r}")
    dossier.trim(len(conversation["messages"]))
    return dossier.case(valid_text("request", conversation["request"], MAX_OBJECTIVE), (), answer)


def read(path):
    labelled = []
    for number, line in enumerate(path.read_text("utf-8-sig").split("\n"), 1):
        if line.strip():
            try:
                conversation = json.loads(line)
                label = {True: True, False: False}[conversation["succeeded"]]
                labelled.append((case_of(conversation), label))
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                why = f"Line {number} is not a labelled conversation: {error!r}"
                raise ValueError(why) from None
    return labelled


async def measure(labelled, judge_name, prompt):
    tally, outcomes = Tally(SystemClock()), Counter()
    meter = Meter(tally, "judge", resolve_name, None)
    judge = ModelJudge(await meter.model(judge_name), prompt)
    for case, succeeded in labelled:
        try:
            outcomes[succeeded, (await ask(judge, case, meter, 120)).decision == "done"] += 1
        except BadVerdictError, TimeoutError:
            outcomes[succeeded, None] += 1
    return outcomes, tally.usage


def rate(wrong, right):
    return f"{wrong} of {wrong + right}" + (f" ({wrong / (wrong + right):.0%})" if wrong else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--judge", required=True, help="such as openai/gpt-5.6-terra")
    parser.add_argument("--prompt", help="guidance in place of the default")
    args = parser.parse_args()
    try:
        outcomes, usage = asyncio.run(measure(read(args.file), args.judge, args.prompt))
    except (GoalLoopError, OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")
    print("false done:", rate(outcomes[False, True], outcomes[False, False]))
    print("false continue:", rate(outcomes[True, False], outcomes[True, True]))
    print("no clear verdict:", outcomes[True, None] + outcomes[False, None])
    cost = "an unknown cost" if usage.unpriced_tokens else f"${usage.cost:.4f}"
    print(f"spent: {usage.total_tokens:,} tokens at {cost}")


if __name__ == "__main__":
    main()
