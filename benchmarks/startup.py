"""How long a new process takes, against one that only imports openai."""

import asyncio
import compileall
import statistics
import subprocess
import sys
import time
from pathlib import Path

import goalloop
from benchmarks.harness import sqlite_file


def median_ms(*arguments):
    seconds = []
    for _ in range(15):
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds) * 1000


async def prepare(path):
    async with goalloop.ObjectiveService(path) as service:
        await service.set_objective("Ship it", thread_id="t")


def measure():
    compileall.compile_dir(Path(goalloop.__file__).parent, quiet=1)
    with sqlite_file() as path:
        asyncio.run(prepare(path))
        return {
            "import openai: ms": median_ms("-c", "import openai"),
            "import goalloop: ms": median_ms("-c", "import goalloop"),
            "goalloop status: ms": median_ms("-m", "goalloop", "status", "t", "--store", path),
        }
