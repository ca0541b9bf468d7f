"""The run page in real Chromium, at the width of a phone."""

import threading

import pytest
from playwright.sync_api import expect

from agent_runtime.demo.model import Hold, Run, Say, Write
from tests.support.browser import chromium, needs_chromium

pytestmark = needs_chromium


@pytest.fixture
def page():
    with chromium() as browser:
        yield browser.new_page(viewport={"width": 375, "height": 700})


@pytest.mark.slow
def test_a_run_is_followed_live_and_hostile_text_stays_text(install, page):
    site = install()
    elsewhere = site.model.url
    hostile = (
        f'"></title></pre><script>window.ran=1</script><img src={elsewhere} onerror="window.ran=1">'
        f" ![x]({elsewhere}) [y](javascript:window.ran=1) {'W' * 300}"
    )
    go_on = threading.Event()
    site.model.on(
        "watch me",
        Run("echo first step"),
        Hold(go_on),
        Write("<img src=x onerror=ran=1>.html", hostile),
        Run("cat *.html"),
        Say(f"Last step. {hostile}"),
    )
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    run = site.member.start(f"watch me {hostile}")

    page.goto(site.member.ok("GET", f"/v1/runs/{run['id']}/link")["url"])
    transcript = page.get_by_role("log")
    expect(transcript.locator(".output")).to_contain_text("first step")
    expect(page.locator("#top")).to_contain_text("Working")
    expect(transcript).not_to_contain_text("Last step.")

    go_on.set()
    expect(transcript).to_contain_text(f"Last step. {hostile}")
    expect(page.locator("#top")).to_contain_text("Waiting for approval")
    expect(page.locator("#diff")).to_contain_text(hostile)
    site.lead.land(run)
    expect(page.locator("#top")).to_contain_text("Landed")
    expect(page.locator("#live")).to_be_hidden()
    expect(transcript.locator(".command")).to_have_count(2)

    for address in (page.url, site.member.ok("GET", "/v1/projects/payments/link")["url"]):
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert page.evaluate("window.ran") is None
        page.goto(address)
        assert page.locator("main img, main script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert [url for url in requests if not url.startswith(f"{site.url}/")] == []
    assert complaints == []
