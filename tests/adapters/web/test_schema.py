import asyncio
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT

from tests.adapters.web.showcase import showcase
from tests.adapters.web.support import TOKEN, serving

# Most requests go to real threads, since an unknown one is refused before anything else is tried.
CONFIG = """
[dictionaries.threads]
values = ["api/health", "ci/flaky", "release-notes"]

[parameters]
"path.thread_id" = { dictionary = "threads", probability = 0.8 }
"""
CHECKS = "not_a_server_error,content_type_conformance,response_schema_conformance"


async def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema():
    Path("schemathesis.toml").write_text(CONFIG)
    async with showcase() as agent, serving(agent) as url:
        process = await asyncio.create_subprocess_exec(
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{url}/api/openapi.json"),
            *("--header", f"Authorization: Bearer {TOKEN}", "--checks", CHECKS),
            *("--phases", "fuzzing", "--max-examples", "20", "--seed", "1"),
            *("--exclude-path-regex", "/chunks$"),  # that stream has no end
            *("--request-timeout", "60", "--suppress-health-check", "all"),
            stdout=PIPE,
            stderr=STDOUT,
        )
        report, _ = await process.communicate()
    assert process.returncode == 0, report.decode()
