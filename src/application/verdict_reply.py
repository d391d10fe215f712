"""The reply that a judging model is asked for, and the strict reading of it."""

import json
import re
from typing import Any, get_args

from ..domain.errors import GoalLoopError
from ..domain.text import clip
from ..domain.verdict import Decision, Verdict

_FORMAT = (
    'Reply with one JSON object and nothing else: {"reason": string, "decision": "done" | '
    '"continue" | "waiting" | "impossible", "wait_seconds": number | null%s}'
)
_CRITERIA_FORMAT = (
    ', "criteria": [{"name": the exact text of a <criterion>, "evidence": string, '
    '"passed": boolean}, one for each]'
)
_THINKING = re.compile(r"\A\s*<(think|thinking)>.*?</\1>", re.DOTALL | re.IGNORECASE)
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class BadVerdictError(GoalLoopError):
    """What a judge gave is not one clear verdict."""


def reply_format(with_criteria: bool) -> str:
    return _FORMAT % (_CRITERIA_FORMAT if with_criteria else "")


def reply_schema(with_criteria: bool) -> dict[str, Any]:
    text = {"type": "string"}
    criterion = _object(name=text, evidence=text, passed={"type": "boolean"})
    return _object(
        reason=text,
        **({"criteria": {"type": "array", "items": criterion}} if with_criteria else {}),
        decision=text | {"enum": list(get_args(Decision))},
        wait_seconds={"type": ["number", "null"]},
    )


def read_verdict(reply: str) -> Verdict:
    text = _THINKING.sub("", reply).strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    try:
        match json.loads(text, object_pairs_hook=_each_key_once):
            case {"reason": str(reason), "decision": str(decision), **rest} if _optional(rest):
                given = {name: value for name, value in rest.items() if value is not None}
                fields = given | {"reason": reason, "decision": decision.strip().lower()}
                verdict = Verdict.model_validate(fields)
                if all("evidence" in each.model_fields_set for each in verdict.criteria):
                    return verdict
    except ValueError, RecursionError:
        pass
    raise BadVerdictError(f"The judge's reply is not one clear verdict: {clip(reply, 500)!r}")


def _optional(fields: dict[Any, Any]) -> bool:
    known = fields.keys() <= {"wait_seconds", "criteria"}
    return known and not isinstance(fields.get("wait_seconds"), bool)


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {name.lower(): value for name, value in pairs}
    if len(fields) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


def _object(**properties: object) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
