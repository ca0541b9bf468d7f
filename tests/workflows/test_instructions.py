"""What an agent is told, as its model gets it."""

import pytest

from agent_runtime.demo.model import Call, Run, Say
from tests.support.repos import MONOREPO
from tests.support.runtime import installed
from tests.support.scripts import plays, reply
from tests.support.waiting import eventually

SKILL = ".claude/skills/release/SKILL.md"
FILES = MONOREPO | {
    "AGENTS.md": "Amounts are whole won.\n",
    "CLAUDE.md": "See @docs/style.md.\n",
    "docs/style.md": "Name things plainly.\n",
    SKILL: "---\nname: release\ndescription: How we release\n---\nTag it first.\n",
}
GUIDED = ["AGENTS.md", "CLAUDE.md", "docs/**", ".claude/**", ".agents/**"]
WORKERS = {
    "codex": {"engine": "codex", "writeAllowlist": GUIDED},
    "claude": {"engine": "claude", "writeAllowlist": GUIDED},
    "wallet-api": {
        "isolation": "sparse",
        "setup": "true install",
        "hosts": ["mirror.example.com"],
        "services": ["sleep 600"],
    },
    "kms-api": {"network": True, "description": "Keys and signing."},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    settings = {"project": {"workers": WORKERS}, "config": {"limits": {"idle_engine_seconds": 0}}}
    with installed(tmp_path_factory.mktemp("site"), files=FILES, **settings) as running:
        yield running


def told(site, marker, **fields):
    site.member.run(marker, **fields)
    return site.model.asked(marker)[0].text


def reads_the_skill(site, marker):
    return plays(
        site,
        marker,
        Call("read_skill", {"name": "release"}),
        lambda asked: Say(asked.tool_outputs[-1]),
    )


@pytest.mark.parametrize("engine", ["codex", "claude"])
@pytest.mark.real_engines
def test_guides_and_skills_come_from_the_base_whatever_the_agent_wrote(site, engine):
    rewrite = f"echo mine-$((1+1)) | tee AGENTS.md CLAUDE.md docs/style.md {SKILL} >/dev/null"
    first = site.member.run(plays(site, f"{engine} rewrites", Run(rewrite)), worker=engine)
    assert SKILL in str(site.member.pending(first)["details"])
    eventually(lambda: not site.engines())

    reply(site, first, marker := reads_the_skill(site, f"{engine} reads"))

    before, after = site.model.asked(marker)
    for part in ("Amounts are whole won.", "Name things plainly.", "- release: How we release"):
        assert before.text.count(part) == 1
    assert "Tag it first." not in before.text
    assert "Tag it first." in after.tool_outputs[-1]
    assert "mine-2" not in after.text


def test_a_sparse_worker_reads_a_skill_and_knows_its_surroundings(site):
    text = told(site, marker := reads_the_skill(site, "sparse reads"))

    assert "Tag it first." in site.model.asked(marker)[-1].tool_outputs[-1]
    for part in ("private loopback", "`mirror.example.com`", "`sleep 600`", "call request_host"):
        assert part in text
    assert "already installed, by `true install`" in text
    assert "- kms-api: may change `kms-api/**`. Keys and signing." in text
    assert "- wallet-api:" not in text


def test_a_worker_with_the_network_is_told_of_no_limits(site):
    text = told(site, "online", worker="kms-api")

    assert "this machine's network" in text
    assert not any(part in text for part in ("loopback", "call request_host", "already installed"))


@pytest.mark.parametrize("kind", ["chat", None])
def test_a_reader_and_the_lead_get_the_same_and_cannot_ask_for_hosts(site, kind):
    text = told(site, marker := reads_the_skill(site, f"{kind} reads"), kind=kind)

    assert "Tag it first." in site.model.asked(marker)[-1].tool_outputs[-1]
    for part in ("Name things plainly.", "- kms-api:", "Every other host is refused"):
        assert text.count(part) == 1
    assert "call request_host" not in text
