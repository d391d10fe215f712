"""The demo's tiny app, and a script that gets it wrong once."""

from pathlib import Path

from ...domain.verdict import Verdict
from ...testing import ScriptedJudge, ScriptedModel, tool_call

OBJECTIVE = "Add a /health endpoint to app.py, so that the tests pass"

_APP = '''\
"""A tiny WSGI app."""

import json

ROUTES = {
    "/": {"hello": "world"},
}


def app(environ, start_response):
    body = ROUTES.get(environ["PATH_INFO"])
    status = "404 Not Found" if body is None else "200 OK"
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(body).encode()]
'''

_TESTS = """\
import json
import unittest

from app import app


def get(path):
    return json.loads(b"".join(app({"PATH_INFO": path}, lambda *_: None)))


class AppTest(unittest.TestCase):
    def test_home(self):
        self.assertEqual(get("/"), {"hello": "world"})

    def test_health(self):
        self.assertEqual(get("/health"), {"status": "ok"})
"""


def write(folder: Path) -> None:
    folder.mkdir()
    (folder / "app.py").write_text(_APP)
    (folder / "test_app.py").write_text(_TESTS)


def scripted_model() -> ScriptedModel:
    with_route = 'ROUTES = {\n    "/health": {"status": "up"},'
    return ScriptedModel(
        [
            tool_call("list_files"),
            tool_call("read_file", path="app.py"),
            tool_call("edit_file", path="app.py", old="ROUTES = {", new=with_route),
            "I added /health. The tests should pass now.",
            tool_call("edit_file", path="app.py", old='"up"', new='"ok"'),
            'The tests expect the status "ok", so /health now answers with that.',
        ]
    )


def scripted_judge() -> ScriptedJudge:
    return ScriptedJudge(
        [
            Verdict("continue", 'The route exists, but test_health expects "ok" and gets "up".'),
            Verdict("done", "The edits add /health, and both tests pass."),
        ]
    )
