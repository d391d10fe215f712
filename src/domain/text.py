"""Text from users, models and tools: making it storable, short enough, and unable to pose."""

import re
from collections.abc import Iterable

BYTES_PER_TOKEN = 3
"""On the low side for prose and about right for code, so that estimates err upward."""

_CUT_MARK_ROOM = 40
_OPENS_OUR_TAG = re.compile(
    r"<(?=[\s/]*(?:current-objective|objective|criterion|user|call|output|check|answer|note"
    r"|feedback|background-result|working-memory)\b)",
    re.IGNORECASE,
)


def clean(text: str) -> str:
    """Replaces lone surrogates, which UTF-8 cannot carry."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def size(text: str) -> int:
    """The length in UTF-8, which follows token counts across scripts better than `len` does."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def clip(text: str, limit: int) -> str:
    """At most `limit` characters: the head and the tail, with the cut marked."""
    if len(text) <= max(limit, _CUT_MARK_ROOM):
        return text
    end = max(limit - _CUT_MARK_ROOM, 0) // 2
    return f"{text[:end]}\n[{len(text) - 2 * end} characters cut]\n{text[len(text) - end :]}"


def fair_share(sizes: Iterable[int], total: int) -> int:
    """The highest cap under which the sizes add up to `total`: small ones stay whole."""
    ascending = sorted(sizes)
    left = total
    for index, each in enumerate(ascending):
        share = left // (len(ascending) - index)
        if each > share:
            return share
        left -= each
    return total


def tagged(tag: str, text: str, attribute: str = "") -> str:
    """`text` inside one of our tags. It cannot open or close any of them; other markup stays."""
    opening = f"{tag} {attribute}" if attribute else tag
    return f"<{opening}>{_OPENS_OUR_TAG.sub('&lt;', text)}</{tag}>"
