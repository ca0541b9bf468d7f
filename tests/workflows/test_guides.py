"""Guides and skills, as they are read from a commit."""

import pytest

from agent_runtime.core.errors import NotFound
from agent_runtime.policy.scopes import Scope
from agent_runtime.workflows import guides, skills
from agent_runtime.workflows.commit_files import CommitFiles
from agent_runtime.workspace.repository import Repository
from tests.support.repos import Link, make_origin


@pytest.fixture
def committed(tmp_path):
    async def commit(files):
        origin = make_origin(tmp_path, files)
        repository = Repository(tmp_path / "repository", str(origin.path), "main", {})
        return CommitFiles(repository, await repository.head())

    return commit


def paths_in(text):
    return [line[2:] for line in text.splitlines() if line.startswith("# ")]


async def test_guides_are_read_from_the_root_to_cwd_and_each_text_once(committed):
    files = await committed(
        {
            "AGENTS.md": "root\nrules\n",
            "CLAUDE.md": Link("AGENTS.md"),
            ".claude/CLAUDE.md": "hidden",
            "apps/AGENTS.md": Link("../gone.md"),
            "apps/CLAUDE.md": "apps",
            "apps/web/AGENTS.md": "web",
            "apps/web/CLAUDE.md": b"\xef\xbb\xbfroot\r\nrules",
            "apps/web/.claude/CLAUDE.md": "\n",
            "apps/web/src/AGENTS.md": "below",
            "apps/api/AGENTS.md": "beside",
        }
    )

    text = await guides.compose(files, Scope(cwd="apps/web"))

    assert paths_in(text) == [
        "AGENTS.md",
        ".claude/CLAUDE.md",
        "apps/CLAUDE.md",
        "apps/web/AGENTS.md",
    ]


async def test_imports_stay_in_the_repository_and_out_of_code(committed, tmp_path):
    (outside := tmp_path / "outside.md").write_text("outside")
    files = await committed(
        {
            "CLAUDE.md": (
                "See @docs/a.md, (@docs/my\\ notes.md#top) and ask @ada or me@no.md.\n"
                f"`see @no.md`\n```\n@no.md\n```\n@{outside} @../outside.md @~/no.md\n"
                "@out.md @loop.md @no.md/x @logo.png @docs @last.md"
            ),
            "docs/a.md": "@b.md @../CLAUDE.md",
            "docs/b.md": "@a.md",
            "docs/my notes.md": "notes",
            "no.md": "no",
            "out.md": Link(str(outside)),
            "loop.md": Link("loop.md"),
            "logo.png": b"\x89PNG\0",
            "last.md": "last",
        }
    )

    text = await guides.compose(files, Scope())

    assert paths_in(text) == ["CLAUDE.md", "docs/a.md", "docs/my notes.md", "last.md", "docs/b.md"]


async def test_a_sparse_workers_own_guide_imports_nothing_hidden(committed):
    files = await committed(
        {
            "CLAUDE.md": "@style.md",
            "style.md": "style",
            "web/CLAUDE.md": "@more.md @../keys.py",
            "web/more.md": "more",
            "keys.py": "hidden",
        }
    )

    text = await guides.compose(
        files, Scope(cwd="web", isolation="sparse", write_allowlist=("web/**",))
    )

    assert paths_in(text) == ["CLAUDE.md", "web/CLAUDE.md", "style.md", "web/more.md"]


async def test_long_guides_are_cut_and_say_so(committed):
    parts = {f"{name}.md": name * 30_000 for name in "abcd"}
    files = await committed({"CLAUDE.md": "@a.md @b.md @c.md @d.md " + "긴" * 20_000, **parts})

    text = await guides.compose(files, Scope())

    assert len(text.encode()) < guides.TOTAL_BYTES + 500
    assert [line for line in text.splitlines() if line.startswith("[")] == [
        "[Cut here. The rest is in `CLAUDE.md`.]",
        "[Cut here. The rest is in `c.md`.]",
        "[Left out for length: `d.md`]",
    ]


def skill(front, body="Steps."):
    return f"---\n{front}\n---\n{body}\n"


async def test_skills_are_listed_once_however_they_are_written(committed):
    files = await committed(
        {
            ".claude/skills": Link("../.agents/skills"),
            ".agents/skills/README.md": "No skill.",
            ".agents/skills/bare/SKILL.md": "No front matter.",
            ".agents/skills/colon/SKILL.md": skill("description: Use when: it\n  breaks"),
            ".agents/skills/dangling": Link("../../.venv/lib/skill"),
            ".agents/skills/deploy/SKILL.md": skill("disable-model-invocation: true"),
            ".agents/skills/folded/SKILL.md": skill("name: 'lint'\ndescription: >\n  Two\n  lines"),
            ".agents/skills/linked": Link("../../tools/linked"),
            ".agents/skills/odd/SKILL.md": skill("name: [1]\ndescription: {a: b}"),
            ".agents/skills/test/SKILL.md": skill("description: For all"),
            "tools/linked/SKILL.md": skill("description: Elsewhere"),
            "web/.claude/skills/test/SKILL.md": skill("description: For the web"),
        }
    )

    assert skills.listing(await skills.find(files, "web")).splitlines()[1:] == [
        "- test: For the web",
        "- bare",
        "- colon: Use when: it breaks",
        "- deploy: only if a person asks for it",
        "- lint: Two lines",
        "- linked: Elsewhere",
        "- odd",
    ]


async def test_many_skills_are_all_named_within_bounds(committed):
    long = skill("description: " + "x" * 5000)
    files = await committed({f".agents/skills/s{i}/SKILL.md": long for i in range(60)})

    listing = skills.listing(await skills.find(files, "."))

    assert listing.count("\n- s") == 60
    assert len(listing) < skills.LISTING_CHARACTERS + 1000


async def test_a_skill_gives_its_own_files_and_no_others(committed):
    files = await committed(
        {
            ".agents/skills/release/SKILL.md": skill("name: release", "Tag it."),
            ".agents/skills/release/notes/long.md": "n" * 40_000,
            "keys.py": "hidden",
        }
    )

    main = await skills.read(files, ".", "release")
    assert "Tag it." in main
    assert "notes/long.md" in main
    assert "nn\n\n[Cut here." in await skills.read(files, ".", "release", "notes/long.md")
    with pytest.raises(NotFound, match=r"Its other files: notes/long\.md"):
        await skills.read(files, ".", "release", "../../../keys.py")
    with pytest.raises(NotFound, match="The skills: release"):
        await skills.read(files, ".", "deploy")
