"""Runs the Python blocks of a Markdown page in order, as one program with top-level await."""

import ast
import asyncio
import inspect
import sys
from types import ModuleType

from sybil import Region
from sybil.parsers.markdown import PythonCodeBlockParser


def page_parser(document):
    """One example for the whole page, so that its blocks share a folder and an event loop."""
    if blocks := list(PythonCodeBlockParser()(document)):
        yield Region(blocks[0].start, blocks[-1].end, blocks, _run_page)


def _run_page(example):
    page = sys.modules["page"] = ModuleType("page")
    with asyncio.Runner() as runner:
        for block in example.parsed:
            padding = "\n" * (example.document.text.count("\n", 0, block.start) + 1)
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            code = compile(padding + block.parsed, example.path, "exec", flags, dont_inherit=True)
            if inspect.iscoroutine(result := eval(code, vars(page))):
                runner.run(result)
