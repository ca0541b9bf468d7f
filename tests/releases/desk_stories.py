"""What the editor's panel sends: comments on lines, a choice of effort, and a selection."""

COMMENT = "단위를 적어 주세요."
SELECTED = "FEE = 1"


def at_rest(site):
    """Runs that wait for people, and functions that will queue further ones."""
    member = site.member
    card = member.pending(member.start("Make lined.py"))
    comment = {"path": "wallet-api/lined.py", "line": 1, "text": f"{COMMENT} Make unit.py"}
    revised = member.ok(
        "POST", f"/v1/approvals/{card['id']}/request-changes", {"comments": [comment]}
    )
    member.pending(revised)
    selection = {"relation": "selected", "about": "wallet-api/app.py:1", "text": SELECTED}
    return {"land after line comments": revised}, {
        "choice": lambda: member.start(
            "Explain this line",
            kind="chat",
            choice={"effort": "low"},
            context={"messages": [selection]},
        )
    }
