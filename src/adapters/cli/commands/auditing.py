"""The commands that read, prove, move and erase a thread's log."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ....application.log import valid_anchor
from ....application.rejudging import Rejudgement
from ....bootstrap import Audit
from ....domain.errors import InvalidInputError
from ....domain.usage import NO_USAGE
from ...openai import model_named
from .. import flags, wording
from ..exits import UsageError, vetting_flags
from ..files import read_bytes
from ..gist import gist
from ..stores import actor, audit_of
from ..tables import Cell, table
from ..terminal import remark, require_consent, say, say_json

Anchor = Annotated[
    str | None,
    Option(
        metavar="HASH",
        callback=vetting_flags()(valid_anchor),
        help="A head that `verify` or `export` printed, kept elsewhere.",
    ),
]


async def history(
    thread: flags.Thread,
    case: Annotated[
        int | None, Option(metavar="VERSION", help="Show what the judge saw at this evaluation.")
    ] = None,
    store: flags.Store = None,
    as_json: flags.Json = False,
) -> None:
    """List everything that has happened on a thread."""
    async with audit_of(store) as audit:
        if case is not None:
            (say_json if as_json else say)(await audit.case(thread, case))
            return
        events = await audit.history(thread)
    if not events:
        raise InvalidInputError(f"This store has no thread {thread!r}. Check the id and the store.")
    if as_json:
        say_json(events)
        return
    rows: list[list[Cell]] = [
        [str(each.version), (wording.moment(each.time), "dim"), (each.type, "cyan"), gist(each)]
        for each in events
    ]
    say(table(["#", "time", "event", "detail"], rows))


async def rejudge(
    thread: flags.Thread,
    judge: Annotated[str, Option(metavar="NAME", help="The model to ask.")],
    prompt: Annotated[str | None, Option(metavar="TEXT", help="Other guidance for it.")] = None,
    store: flags.Store = None,
    as_json: flags.Json = False,
) -> None:
    """Put the stored cases to another judge. It changes nothing."""
    with vetting_flags():
        model = model_named(judge)
    async with audit_of(store) as audit:
        results = await audit.rejudge(thread, model, prompt=prompt)
    if as_json:
        say_json(results)
    elif results:
        usage = sum((each.usage for each in results), NO_USAGE)
        say(table(["#", "recorded", "now", "reason"], map(_comparison, results)))
        say(
            f"{sum(each.agrees for each in results)} of {len(results)} agree.",
            f" tokens {wording.tokens(usage)} · cost {wording.cost(usage)}",
        )
    else:
        say("This thread has no verdicts yet.")


async def export(
    thread: flags.Thread,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write to this new file.")
    ] = None,
    store: flags.Store = None,
    as_json: Annotated[bool, Option("--json", help="Changes nothing: an export is JSON.")] = False,
) -> None:
    """Print a thread's log as JSON lines."""
    async with audit_of(store) as audit:
        lines = [line async for line in audit.export(thread)]
    if output is None:
        sys.stdout.writelines(lines)
        sys.stdout.flush()
        return
    if output.exists():
        raise UsageError(f"{output} exists. Remove it, or choose another name.")
    output.write_text("".join(lines))
    remark(f"Wrote {len(lines):,} events to {output}.")
    remark(f"To be sure that all arrive, restore with --anchor {json.loads(lines[-1])['hash']}")


async def restore(
    file: Annotated[Path, Argument(metavar="FILE", help="An export. - reads standard input.")],
    anchor: Anchor = None,
    store: flags.Store = None,
    as_json: flags.Json = False,
) -> None:
    """Verify an export, and add its thread to a store."""
    audit = Audit(store)  # opens at first use, so a bad export leaves no empty store behind
    try:
        summary = await audit.restore(read_bytes(file).splitlines(), anchor=anchor)
    finally:
        await audit.close()
    if as_json:
        say_json(summary)
    else:
        say(f"Restored thread {summary.thread_id}, with {summary.version:,} events.")


async def verify(
    thread: flags.Thread,
    anchor: Anchor = None,
    store: flags.Store = None,
    as_json: flags.Json = False,
) -> None:
    """Check a thread's hash chain, and print its head."""
    async with audit_of(store) as audit:
        head = await audit.verify(thread, anchor=anchor)
    if as_json:
        say_json({"threadId": thread, "head": head})
    else:
        remark("The log is intact. Keep this head elsewhere, to give as --anchor later.")
        say(head)


async def erase(thread: flags.Thread, yes: flags.Yes = False, store: flags.Store = None) -> None:
    """Blank a thread's content for good."""
    async with audit_of(store) as audit:
        if not yes and await audit.history(thread, limit=1):
            await require_consent(f"Erase thread {thread} for good?")
        await audit.erase(thread, actor=actor())
    say("Erased. Only its id and usage totals remain.")


def _comparison(result: Rejudgement) -> list[Cell]:
    verdict = result.verdict
    now: Cell = verdict.decision if verdict else "failed", "green" if result.agrees else "red"
    reason = verdict.reason if verdict else result.error or ""
    return [str(result.version), result.recorded.decision, now, reason]
