"""The index, on both databases. Each case is checked before its entries are indexed, and after."""

import random
import unicodedata

import pytest

from agent_runtime.core.errors import Invalid
from agent_runtime.core.pages import Window
from agent_runtime.core.schema import now
from agent_runtime.core.secrets import Secrets
from agent_runtime.features.search import index, store
from agent_runtime.features.search import query as search
from agent_runtime.features.search.screening import screened
from agent_runtime.features.search.tokenizer import Query
from tests.support.idle_runtime import idle_runtime
from tests.support.repos import fake_secret

TEXTS = {
    "fee": "결제수수료를 반올림하도록 고쳤다. API키는 그대로.",
    "nfd": unicodedata.normalize("NFD", "환불 정책이 바뀌었습니다"),
    "town": "마감 회의",
    "rounding": "Rounding in wallet-api/fee_table.py is 100% right",
    "other": "feeXtable has 1000 rows, around the idea",
    "sql": "O'Brien ran DROP TABLE x; -- NOT (a OR b) 🙏",
}
CASES = {
    "수수료": ["fee"],
    "수수료가": ["fee"],
    "결제": ["fee"],
    "키를": ["fee"],
    "ＡＰＩ를 반올림": ["fee"],
    "환불": ["nfd"],
    "정책은?": ["nfd"],
    unicodedata.normalize("NFD", "반올림"): ["fee"],
    "마을": [],
    "수수료 환불": [],
    "ROUND": ["rounding"],
    '"is right"': ["rounding"],
    "id": [],
    "fee": ["other", "rounding"],
    "fee_table": ["rounding"],
    "100%": ["rounding"],
    "%": ["rounding"],
    "_": ["rounding"],
    "fee%table": [],
    "fee*": [],
    "rounding OR rows": [],
    "o'brien NOT (a --": ["sql"],
    "🙏": ["sql"],
    "\\ \x00": [],
}


def keep(conn, texts, project="payments"):
    for name, text in texts.items():
        fields = {"kind": "run", "project": project, "title": "", "at": now()}
        store.add(conn, store.Entry(id=name, text=text, **fields))


async def fill_block(db):
    await db.transact(keep, {f"pad{n}": "padding" for n in range(store.BLOCK)})
    await index.catch_up(db)


async def found(db, typed, projects=("payments",), limit=50):
    names, cursor = [], None
    while True:
        page = await db.read(search.search, Secrets().mask, projects, typed, Window(cursor, limit))
        names += [hit.id for hit in page.items]
        if page.next_cursor is None:
            return names
        cursor = int(page.next_cursor)


async def test_what_each_query_finds(db):
    await db.transact(keep, TEXTS)
    await db.transact(keep, {"secret": "수수료 rounding fee 100%"}, "payroll")
    assert {typed: await found(db, typed) for typed in CASES} == CASES

    await fill_block(db)
    assert await db.read(index.indexed) > len(TEXTS) + 1
    assert {typed: await found(db, typed) for typed in CASES} == CASES
    assert await found(db, "수수료", ["payments", "payroll"]) == ["secret", "fee"]
    assert await found(db, "수수료", []) == []


async def test_pages_from_the_index_equal_a_scan_of_every_text(db, monkeypatch):
    monkeypatch.setattr(index, "_BLOCKS_A_READ", 2)
    monkeypatch.setattr(search, "MOST_CHECKED", 30)
    chance = random.Random(6)
    parts = ["수수", "수료", "료를", "키", "fee", "fees", "ab", "a", "_", "%", "É", " ", " ", " "]
    texts = {f"e{n}": "".join(chance.choices(parts, k=10)) for n in range(400)}
    await db.transact(keep, texts)
    await index.catch_up(db)

    for text in chance.sample(list(texts.values()), 30):
        typed = text[(start := chance.randrange(6)) : start + chance.randint(1, 7)].strip() or "키"
        query = Query.parse(typed)
        scanned = [name for name in reversed(texts) if query.find(texts[name]) is not None]
        assert await found(db, typed, limit=17) == scanned, typed


async def test_a_block_that_was_cut_short_is_finished_later(db, monkeypatch):
    await db.transact(keep, TEXTS)
    with monkeypatch.context() as crash:
        crash.setattr(index, "_close", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            await fill_block(db)
    assert await found(db, "환불") == ["nfd"]

    await index.catch_up(db)
    assert (await db.read(index.indexed), await found(db, "환불")) == (store.BLOCK, ["nfd"])


async def test_a_snippet_shows_the_match_in_a_long_text(db):
    await db.transact(keep, {"long": "log line\n" * 500 + "원인은 타임아웃" + " tail" * 500})
    (hit,) = (
        await db.read(search.search, Secrets().mask, ["payments"], "타임아웃", Window())
    ).items
    assert "원인은 타임아웃" in hit.snippet
    assert (hit.snippet[0], hit.snippet[-1], len(hit.snippet) < 410) == ("…", "…", True)


@pytest.mark.parametrize("typed", [" ", "\u3000", " ".join("abcdefghijklm")])
def test_no_words_or_too_many_are_refused(typed):
    with pytest.raises(Invalid, match="1 to 12 words"):
        Query.parse(typed)


async def test_a_secret_that_only_the_scanner_knows_finds_nothing(tmp_path):
    rare = fake_secret("pul-", 40, "0123456789abcdef")
    guess = ["payments"], rare[:-5], Window()
    async with idle_runtime(tmp_path) as runtime:
        await runtime.db.transact(keep, {"old": f"rotate {rare}"})

        assert (await runtime.db.read(search.search, Secrets().mask, *guess)).items
        assert (await screened(runtime, search.search, *guess)).items == []
        (hit,) = (await screened(runtime, search.search, ["payments"], "rotate", Window())).items
        assert hit.snippet == "rotate [masked]"
