"""The merging project's check, as it lies in the origin: `python3 check.py WITNESS_URL`.

No two migrations (`NUMBER.*.sql`) may have the same number. It tells the witness which files it
saw, by their git ids, and whether they passed. Its mounts show whose checkout it is in.
"""

import hashlib
import json
import sys
import urllib.request
from pathlib import Path

root, files = Path(__file__).resolve().parent, {}
for path in root.rglob("*"):
    if path.is_file() and (name := path.relative_to(root)).parts[0] != ".git":
        data = path.read_bytes()
        files[str(name)] = hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()
numbers = [name.partition(".")[0] for name in files if name.endswith(".sql")]
passed = len(numbers) == len(set(numbers))
report = {"files": files, "passed": passed, "mounts": Path("/proc/self/mountinfo").read_text()}
urllib.request.urlopen(sys.argv[1], json.dumps(report).encode())
sys.exit(0 if passed else "Two migrations have the same number.")
