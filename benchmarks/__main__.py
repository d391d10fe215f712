"""Runs the named benchmarks, or all of them, each in a new process."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

BENCHMARKS = ["startup", "throughput", "scale", "capacity", "web", "audit"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or BENCHMARKS
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {unknown.pop()!r}")
    for name in names:
        benchmark = import_module(f"benchmarks.{name}")
        print(f"\n{name}: {benchmark.__doc__.splitlines()[0]}", flush=True)
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            for label, figure in process.submit(benchmark.measure).result().items():
                print(f"{figure:12,.2f}  {label}")
