"""What import-linter cannot see."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1] / "agent_runtime"
# A backup copies every table as it finds it, whoever owns it.
GENERIC = {"cli/archive/rows.py"}


def builds_sql(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(attr="c" | "execute" | "scalar" | "scalars", value=value):
                if node.attr == "c" or ast.unparse(value) in ("conn", "self.conn", "Connection"):
                    return True
    return False


def test_sql_is_built_only_in_folders_that_declare_tables():
    sources = {path: path.read_text() for path in ROOT.rglob("*.py")}
    owners = {path.parent for path, text in sources.items() if " = table(" in text}
    building = {path for path, text in sources.items() if builds_sql(text)}

    assert ROOT / "runs" / "store.py" in building
    assert {str(p.relative_to(ROOT)) for p in building if p.parent not in owners} == GENERIC
