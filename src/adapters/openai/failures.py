"""Tells a provider's passing failures from its lasting ones."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from ...domain.errors import ModelError
from ...domain.text import clip

_OVERFLOW = re.compile(
    r"context[_ ](length|size|window)|maximum context|(prompt|input) is too long|request too large"
    r"|reduce the length|maximum (prompt length|number of tokens)",
    re.IGNORECASE,
)
_TOO_LARGE = re.compile("request too large", re.IGNORECASE)
_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance|credits)|exceeded your current quota|billing_hard_limit",
    re.IGNORECASE,
)
_LASTING = re.compile(r"invalid|unsupported|not_found|policy|auth|permission|tool_use_failed")


def failure(
    body: Any, status: int | None = None, headers: Mapping[str, str] | None = None
) -> ModelError:
    """With no `status`, the error came inside a reply that had begun well."""
    if isinstance(body, bytes):
        body = body.decode(errors="replace")
        with suppress(ValueError):
            body = json.loads(body)
    if isinstance(body, list) and body:
        body = body[0]
    error = body.get("error") or body if isinstance(body, dict) else body
    details = error if isinstance(error, dict) else {}
    message = str(details.get("message") or error or "no reason given")
    if isinstance(metadata := details.get("metadata"), dict) and metadata.get("raw"):
        message += f": {metadata['raw']}"
    labels = f"{details.get('code')} {details.get('type')}"
    code = status or (details["code"] if isinstance(details.get("code"), int) else None)
    passing = code in (408, 409, 429) or code >= 500 if code else not _LASTING.search(labels)

    failed = ModelError(
        clip(f"HTTP {status}: {message}" if status else message, 2000),
        status=code,
        retry_after=_retry_after(headers or {}),
        billed=status is None,
    )
    # Gemini words its limit for a minute as OpenAI words a spent quota.
    names_a_wait = "insufficient" not in labels and (failed.retry_after or "retry in" in message)
    # A rate limit may speak of tokens too. Waiting cures it, unless one request alone is past it.
    too_long = _TOO_LARGE if code == 429 else _OVERFLOW
    if code == 413 or too_long.search(f"{labels} {message}"):
        failed.kind = "overflow"
    elif passing and (names_a_wait or not _NO_CREDIT.search(f"{labels} {message}")):
        failed.kind = "outage"
    return failed


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        seconds = (
            float(headers["retry-after-ms"]) / 1000 if "retry-after-ms" in headers else float(value)
        )
        return seconds if math.isfinite(seconds) else None
    with suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return None
