"""A finished goal in a store, and a way to change that store behind goalloop's back."""

import sqlite3
from contextlib import closing

import psycopg

from goalloop import Agent, GoalConfig, Usage
from goalloop.adapters.store.database import as_bytes
from goalloop.testing import ScriptedJudge, ScriptedModel, tool_call

CALL = Usage(input_tokens=100, output_tokens=10)


def read_file(path: str) -> str:
    return f"contents of {path}"


async def finish_goal(store, thread_id="t", text="Write the report", **who):
    """Three model calls at $0.12 each, one tool call and two evaluations."""
    replies = [tool_call("read_file", path="notes.txt"), "A draft.", "The report."]
    model = ScriptedModel(replies, usage=CALL, input_price=1000, output_price=2000)
    goal = GoalConfig(judge=ScriptedJudge(["continue", "done"]))
    async with Agent(model=model, tools=[read_file], goal=goal, store=store) as agent:
        await agent.set_objective(text, thread_id=thread_id, **who)
        return await agent.run("Begin", thread_id=thread_id, **who)


def sql(location, statement, *values):
    if location.startswith("postgresql://"):
        with psycopg.connect(location, options="-c search_path=goalloop") as connection:
            cursor = connection.execute(statement.replace("?", "%s"), values)
            return cursor.fetchall() if cursor.description else []
    with closing(sqlite3.connect(location)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def on_disk(folder):
    """The folder's bytes, with ASCII readable whether it is in UTF-8 or UTF-16."""
    return b"".join(path.read_bytes() for path in folder.iterdir()).replace(b"\0", b"")


def stored_line(location, version, thread_id="t"):
    statement = "SELECT state FROM events WHERE originator_id = ? AND originator_version = ?"
    return as_bytes(sql(location, statement, thread_id, version)[0][0])


def overwrite(location, record):
    statement = (
        "UPDATE events SET topic = ?, state = ? WHERE originator_id = ? AND originator_version = ?"
    )
    sql(location, statement, record.topic, record.data, record.thread_id, record.version)


def edit_event(location, version, old, new, thread_id="t"):
    line = stored_line(location, version, thread_id)
    assert old in line
    statement = "UPDATE events SET state = ? WHERE originator_id = ? AND originator_version = ?"
    sql(location, statement, line.replace(old, new), thread_id, version)


def edit_row(location, old, new, thread_id="t"):
    ((state,),) = sql(location, "SELECT state FROM threads WHERE thread_id = ?", thread_id)
    state = as_bytes(state)
    assert old in state
    statement = "UPDATE threads SET state = ? WHERE thread_id = ?"
    sql(location, statement, state.replace(old, new), thread_id)
