"""Feeds our readers' properties with seeded random input, under a cap on time and memory."""

import argparse
import importlib
import multiprocessing
import random
import resource
import signal
import sys
import time

PROPERTIES = {
    "gate": "tests.policy.gate.test_defaults",
    "paths": "tests.write_agents.test_declaration",
    "splitter": "tests.bot.test_text",
    "stream": "tests.fuzz.test_engine_stream",
    "imports": "tests.fuzz.test_imports",
    "uploads": "tests.attachments.test_formats",
}
_MEMORY = 2**30
_SECONDS_AN_INPUT = 10


def fuzz(name, seed, seconds):
    """Hypothesis makes each property's arguments from the random bytes."""
    module = importlib.import_module(PROPERTIES[name])
    tests = [each for each in vars(module).values() if hasattr(each, "hypothesis")]
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    rng, deadline, inputs = random.Random(seed), time.monotonic() + seconds, 0
    while time.monotonic() < deadline:
        for test in tests:
            signal.setitimer(signal.ITIMER_PROF, _SECONDS_AN_INPUT)  # Its signal ends the process.
            inputs += test.hypothesis.fuzz_one_input(rng.randbytes(8192)) is not None
    print(f"{inputs:8} inputs  {name}", flush=True)
    sys.exit(inputs == 0)


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="for each reader")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--reader", nargs="+", choices=PROPERTIES, default=list(PROPERTIES))
    chosen, failed = parser.parse_args(), False
    for name in chosen.reader:
        process = multiprocessing.get_context("fork").Process(
            target=fuzz, args=(name, chosen.seed, chosen.seconds)
        )
        process.start()
        process.join()
        if process.exitcode:
            failed = True
            print(f"{name} failed with seed {chosen.seed} (status {process.exitcode})")
    return int(failed)


sys.exit(main())
