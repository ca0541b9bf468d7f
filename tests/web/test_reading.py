"""A change, its checks and its files, as the pages show them."""

import html
import io
import re
import zipfile
from types import SimpleNamespace
from urllib.parse import urljoin

import httpx
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from agent_runtime.core import decoding
from agent_runtime.core.redaction import Redactor
from agent_runtime.core.secrets import MASK, Secrets
from agent_runtime.demo.model import Run, Say, Write
from agent_runtime.runs.results import Artifact, Check, FailedTest
from agent_runtime.web import check_logs, previews, tables
from tests.support.browser import CHROMIUM
from tests.support.repos import MONOREPO, fake_secret
from tests.support.reviews import REVIEW, finding, opinion
from tests.support.scripts import plays, reply

pytestmark = pytest.mark.scripted_engines


def png(width, height):
    Image.new("RGB", (width, height), "red").save(saved := io.BytesIO(), "PNG")
    return saved.getvalue()


MOVED = "".join(f"x{n} = {n}\n" for n in range(20))
FILES = {"logo.png": png(3, 2), "wide.png": png(40, 10), "old.py": MOVED}
SITE = {
    "config": {"limits": {"change_bytes": 100_000}},
    "project": {"review": True},
    "files": MONOREPO | {f"wallet-api/{name}": content for name, content in FILES.items()},
}
BROWSER = {"Accept": "text/html,*/*;q=0.8", "Accept-Language": "en"}


def get(url, **headers):
    return httpx.get(url, headers=BROWSER | headers, trust_env=False, verify=False, timeout=120)


def page_of(site, run):
    return get(site.member.ok("GET", f"/v1/runs/{run['id']}/link")["url"])


def follow(page, pattern):
    """Opens the first address on the page that has `pattern` in it or in what follows it."""
    links = re.findall(r'(?:href|src)="([^"]+)"(?=([^<]*))', page.text)
    address = next(url for url, after in links if re.search(pattern, html.unescape(url + after)))
    return get(urljoin(str(page.url), html.unescape(address)))


def words(page):
    return html.unescape(re.sub("<[^>]+>", "", page.text.partition("<main")[2]))


def test_a_change_is_read_with_its_images_its_long_files_and_its_revisions(site):
    work = "mv old.py new.py; echo 'y = 1' >> new.py; cp wide.png logo.png; seq 7001 14000 > n.txt"
    takes = plays(site, "first take", Run(work)), "second take"
    plays(site, takes[1], Run("sed -i 's/y = 1/y = 2/' new.py"))
    remarks = finding("wallet-api/new.py", 21, "Why y?"), finding("wallet-api/new.py", 2, "Far up")
    site.model.on(REVIEW, opinion(*remarks))
    first = site.member.start(takes[0])
    site.member.pending(first)
    second = reply(site, first, takes[1])
    page = page_of(site, second)

    for shown in ("Files: 3", "wallet-api/{old.py → new.py}", "Before 3 × 2", "After 40 × 10"):
        assert shown in words(page)
    assert re.search(r"Line 2\s+Far up\s+@@.*21y = 2\s+Warning\s+Why y", words(page), re.S)
    assert 'href="#finding-1"' in page.text
    assert 'id="finding-1"' in page.text
    assert follow(page, "side=before").content == FILES["logo.png"]
    assert follow(page, "side=after").content == FILES["wide.png"]
    alone = follow(page, "whole diff")
    assert ("12999" in words(page), "12999" in words(alone)) == (False, True)
    assert "14000" in words(follow(alone, "Next lines"))
    assert follow(alone, "Back to the run").url.path == page.url.path

    since = follow(page, "Since revision 1")
    marks = re.findall(r"<(ins|del)>(?:<span[^>]*>)?(\d)<", since.text)
    assert marks == [("del", "1"), ("ins", "2")]
    assert "n.txt" not in words(since)
    earlier = words(follow(page, ">Revision 1"))
    assert ("An earlier revision" in earlier, "y = 1" in earlier) == (True, True)
    older_link = page_of(site, first).url
    assert get(f"{older_link}/changes?revision=1").status_code == 200
    for query in ("revision=2", "revision=1&since=1", "file=README.md"):
        assert get(f"{older_link}/changes?{query}").status_code == 404


def test_a_diff_that_did_not_pass_the_guard_has_renames_but_no_images_and_says_it_is_cut(site):
    secret = fake_secret()
    work = f"mv old.py new.py; echo 'K = \"{secret}\"' >> new.py; cp wide.png logo.png"
    run = site.member.run(plays(site, "leaky", Run(f"{work}; seq 30000 > z.txt")))
    page = page_of(site, run)

    assert run["result"]["outcome"] == "blocked"
    for shown in ("{old.py → new.py}", "only once its change has passed", "its end is missing"):
        assert shown in words(page)
    assert secret not in words(page)
    image = re.search(r'id="(f\w+)"[^>]*>\s*<summary>[^\n]*\n[^\n]*logo\.png', page.text)[1]
    assert get(f"{page.url}/changed-file?file={image}&side=after").status_code == 404


@pytest.fixture(scope="module")
def written(site):
    away = f"{site.model.url}/away"
    files = {
        "notes.md": "# 요약\n\n## Fees\n\n<script>ran=1</script> **up**\n",
        "fees.csv": "이름;요율\n" + "".join(f'"<b>{n};";1,5\n' for n in range(150)),
        "chart.svg": '<svg width="30" height="20"><script>ran=1</script></svg>',
        "page.html": (
            f'<meta http-equiv="refresh" content="0;url={away}"><link rel=preconnect href={away}>'
            f"<style>@import '{away}'; h1 {{ color: rgb(1, 2, 3) }}</style><h1>보고서</h1>"
            f"<script>document.write('ran')</script><img src={away}><a href={away}>go</a>"
        ),
    }
    prompt = plays(site, "four files", *(Write(*each) for each in files.items()), Say("Done."))
    return site.member.run(prompt, kind="write", topic="four", paths=list(files))


def test_artifacts_are_read_in_place_and_downloaded_together(site, written):
    page = page_of(site, written)

    for shown in (
        "<h2>요약</h2>",
        "<h3>Fees</h3>",
        "&lt;script&gt;",
        "<td>&lt;b&gt;99;</td><td>1,5",
    ):
        assert shown in page.text
    assert ("149;" in words(page), "149;" in words(follow(page, "Read more"))) == (False, True)
    framed = follow(page, r"framed\?path=page.html")
    assert framed.headers["content-security-policy"].startswith("sandbox; default-src 'none'")
    assert not re.search("<link|<meta", framed.text)
    assert len(zipfile.ZipFile(io.BytesIO(follow(page, "Download all 4").content)).namelist()) == 4


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
def test_an_agents_html_is_drawn_but_runs_nothing_and_asks_for_nothing(site, written):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        page, answered = browser.new_page(viewport={"width": 375, "height": 700}), []
        page.on("response", lambda response: answered.append(response.url))
        page.goto(address := str(page_of(site, written).url))
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        page.goto(f"{address}/file?path=chart.svg")
        expect(page.locator("main img")).to_have_js_property("naturalWidth", 30)
        page.goto(f"{address}/file?path=page.html")
        expect(page.frame_locator("iframe").locator("h1")).to_have_css("color", "rgb(1, 2, 3)")
        page.goto(f"{address}/framed?path=page.html")
        page.get_by_text("go").click()

        assert page.inner_text("body").split() == ["보고서", "go"]
        assert page.evaluate("window.origin") == "null"
        assert [url for url in answered if not url.startswith(f"{site.url}/")] == []


def test_a_download_that_fails_is_a_page_for_people_and_a_problem_for_programs(site):
    prompt = plays(site, "one file", Write("gone.md", "# Gone\n"), Say("Done."))
    run = site.member.run(prompt, kind="write", topic="gone", paths=["gone.md"])
    url = site.member.get(f"/v1/runs/{run['id']}/artifact-link?path=gone.md").json()["url"]
    site.find(f"*{run['result']['artifacts'][0]['sha256'][2:]}")[0].unlink()

    for address, status, code, heading in (
        (url[:-4], 403, "bad_link", "올바르지 않은 링크"),
        (url, 404, "not_found", "더 이상 보관하지 않는 파일"),
    ):
        page, problem = get(address, **{"Accept-Language": "ko"}), get(address, Accept="*/*")
        assert (page.status_code, problem.status_code) == (status, status)
        assert f"<h1>{heading}" in page.text
        assert problem.json()["code"] == code
    assert "no longer kept" in words(page_of(site, run))
    in_api = site.member.get(f"/v1/runs/{run['id']}/artifacts/gone.md", headers=BROWSER)
    assert in_api.json()["code"] == "not_found"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp949", "utf-16"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
@pytest.mark.parametrize("above", ["", "sep={}\r\n", "월별 수수료 보고서\r\n\r\n"])
def test_a_table_is_the_same_however_it_was_saved(encoding, delimiter, above):
    rows = [["가맹점 이름", "수수료"], ['"서울, 강남; 본점"', '"1,500"'], ["부산 지점", "007"]]
    saved = above.format(delimiter) + "".join(delimiter.join(row) + "\r\n" for row in rows)

    table = tables.parse(decoding.decode(saved.encode(encoding)).text, 10)

    assert table.header == ["가맹점 이름", "수수료"]
    assert table.rows == [["서울, 강남; 본점", "1,500"], ["부산 지점", "007"]]
    assert (table.titles, table.cut) == (["월별 수수료 보고서"] * ("월" in above), False)


@pytest.mark.parametrize("name", ["a.md", "a.csv", "a.log"])
def test_a_preview_is_masked_also_where_it_is_cut(tmp_path, name):
    secret, blob = fake_secret(), tmp_path / "blob"
    size = blob.write_text(f"key,{secret},{secret}")
    runtime = SimpleNamespace(
        redactor=Redactor(Secrets()), storage=SimpleNamespace(blob=lambda _: blob)
    )
    file = Artifact(path=name, size=size, sha256="0")

    shown = previews.preview(runtime, file, previews.Room(size - 20, 10))

    assert (shown.cut, MASK in repr(shown), secret[4:12] in repr(shown)) == (True, True, False)


def test_a_long_log_is_folded_around_the_new_failure():
    noise = [f"test_fees[{n}] PASSED" for n in range(40)]
    lines = [*noise, "___ test_fee ___", "E   assert 1 == 2", *noise, "test_old FAILED"]
    failures = (
        FailedTest(name="tests.a › test_fee", message="AssertionError: assert 1 == 2", new=True),
        FailedTest(name="tests.a › test_old", message="", new=False),
    )
    fields = {"command": "pytest", "exit_code": 1, "status": "newly_failing"}

    log = check_logs.of(Check(**fields, output="\n".join(lines), failures=failures))

    assert [(each.folded, len(each.lines)) for each in log.stretches] == [
        (True, 37),
        (False, 10),
        (True, 36),
    ]
    shown = [line for each in log.stretches for line in each.lines]
    assert [line.text for line in shown] == lines
    assert [line.text for line in shown if line.marked] == lines[40:42]
