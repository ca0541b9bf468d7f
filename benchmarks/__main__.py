"""`python -m benchmarks [NAME ...]` prints a Markdown table."""

import importlib
import os
import platform
import sys

NAMES = (
    "replies",
    "approvals",
    "workspace",
    "environments",
    "landing",
    "waiting",
    "scale",
    "crowd",
    "capacity",
    "machines",
    "coordination",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"There is no benchmark {min(unknown)}. Choose from: {', '.join(NAMES)}.")
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
print("| Work | Measured | Target | |\n|---|---|---|---|")
for name in sys.argv[1:] or NAMES:
    for row in importlib.import_module(f"benchmarks.{name}").measure():
        verdict = {True: "met", False: "**missed**", None: ""}[row.met]
        print(f"| {row.work} | {row.measured} | {row.target} | {verdict} |", flush=True)
