"""SQL lives with its tables, which import-linter cannot see."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1] / "agent_runtime"
SOURCES = {path: path.read_text() for path in ROOT.rglob("*.py")}
TABLES = {
    (path.parent, name)
    for path, text in SOURCES.items()
    for name in re.findall(r"(?m)^(\w+) = table\(", text)
}
FOLDERS, NAMES = map(set, zip(*TABLES, strict=True))


def test_statements_are_run_only_in_folders_that_declare_tables():
    running = [path for path, text in SOURCES.items() if re.search(r"conn\.(exec|scalar)", text)]
    outside = [str(p.relative_to(ROOT)) for p in running if p.parent not in FOLDERS]

    # A backup copies every table as it finds it, whoever owns it.
    assert outside == ["cli/archive/rows.py"]


def test_columns_are_named_only_in_their_tables_folder():
    uses = {
        (path.parent, ast.unparse(node.value).rpartition(".")[2])
        for path, text in SOURCES.items()
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Attribute) and node.attr == "c"
    }

    assert (ROOT / "runs", "runs") in uses
    assert {(folder, name) for folder, name in uses - TABLES if name in NAMES} == set()
