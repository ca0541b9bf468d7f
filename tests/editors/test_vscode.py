"""The built extension in a real code-server, behind nginx, against a real runtime.

The tests share one window, since it takes long to open. Each starts a conversation of its own.
"""

import re
import threading

import pytest
from playwright.sync_api import expect

from agent_runtime.demo.model import Ask, Call, Hang, Hold, Run, Say, Tokens, Write
from tests.support.browser import chromium, needs_chromium
from tests.support.editor import Editor, code_server, needs_code_server
from tests.support.nginx import nginx_before
from tests.support.repos import MONOREPO, git
from tests.support.reviews import REVIEW, finding, opinion
from tests.support.runtime import CHANNEL, MEMBER_ROLE, installed
from tests.support.scripts import describes, edits, plays

pytestmark = [pytest.mark.slow, needs_chromium, needs_code_server]

APP = "wallet-api/app.py"
BEFORE = "RATE = 0.015\n\n\ndef fee(amount):\n    return int(amount * RATE)\n"
SECOND = BEFORE.replace("int(amount * RATE)", "int(amount * RATE + 0.5)")
REFUNDS = "".join(f"refund {number}: 환불\n" for number in range(600))
PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
HOSTILE = '<img src=x onerror="window.ran=1"> [run](command:workbench.action.reloadWindow) $(bug)'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    settings = {
        "files": MONOREPO | {APP: BEFORE, "contracts/refunds.txt": REFUNDS},
        "config": {"engines": {"codex": {"models": ["gpt-5.4"], "context_window": 100_000}}},
        "project": {"review": True, "workers": {"wallet-api": {"checks": ["grep -q fee app.py"]}}},
    }
    with installed(tmp_path_factory.mktemp("site"), **settings) as site:
        site.model.on(REVIEW, opinion())
        site.clone = site.folder / "payments"
        git(site.folder, "clone", "--single-branch", site.origin.path, site.clone)
        site.mina = site.caller("mina", "lead")
        yield site


@pytest.fixture(scope="module")
def window(site, tmp_path_factory):
    proxy, home = tmp_path_factory.mktemp("nginx"), tmp_path_factory.mktemp("editor")
    with (
        nginx_before(site, proxy, "/simdeong") as site.address,
        code_server(home, {"NODE_EXTRA_CA_CERTS": str(proxy / "fullchain.pem")}) as url,
        chromium() as browser,
    ):
        editor = Editor(browser.new_page(viewport={"width": 1360, "height": 1040}), home)
        editor.page.set_default_timeout(60_000)
        editor.open(url, site.clone)
        editor.widen(420)
        editor.sign_in(site.address, "a-mistyped-token")
        expect(editor.panel.get_by_role("alert")).to_contain_text("does not accept this token")
        editor.sign_in(site.address, site.mina.token)
        expect(editor.box).to_be_visible()
        yield editor


@pytest.fixture
def editor(window, tmp_path):
    window.page.get_by_role("button", name="New Conversation").click()
    expect(window.box).to_have_attribute("placeholder", "What should be done?")
    expect(window.box).to_be_focused()
    yield window
    window.page.screenshot(path=tmp_path / "end.png")


def latest(editor):
    return editor.panel.locator("article").last


def test_a_change_goes_from_a_request_through_line_comments_to_a_commit(site, editor, tmp_path):
    page, go_on = editor.page, threading.Event()
    title = describes("Round fees half up", "Fees were cut off, which lost up to one won.")
    steps = Run("grep -n fee app.py"), Hold(go_on), Run("sed -i s/int/round/ app.py"), title
    site.model.on("Round fees", Tokens(input=21_000), *steps, Say("`fee` rounds now."))
    half_up = Run("sed -i 's/round.*/int(amount * RATE + 0.5)/' app.py")
    more = Run(f"echo {PIXEL} | base64 -d > '표 #1.gif'; echo half up > 'why 100%?.txt'")
    site.model.on("Keep it an int.", half_up, more, title, Say("It rounds half up."))
    bankers = finding(APP, 5, "round() goes to the even number: 2.5 becomes 2.")
    site.model.on(REVIEW, lambda asked: opinion(*[bankers] * ("round(" in asked.prompt)))

    editor.go_to("app.py", "app.py")
    editor.editors.locator(".view-line").filter(has_text="return").click(click_count=3)
    editor.button("+ Selection").click()
    expect(editor.panel.locator(".piece")).to_contain_text(f"{APP}:5")
    editor.menu("Worker").select_option("wallet-api")
    editor.menu("Model").select_option("codex …")
    editor.menu("The model's name").press_sequentially("gpt-5.4-mini")
    expect(editor.menu("The model's name")).to_have_value("gpt-5.4-mini")
    editor.menu("Model").select_option("gpt-5.4")
    editor.menu("Effort").select_option("high")
    editor.say("Round fees half up.")
    expect(editor.panel.get_by_role("log")).to_contain_text("grep -n fee app.py")
    go_on.set()

    expect(editor.icon.locator(".badge-content")).to_have_text("1")
    (run,) = site.mina.items("/v1/runs", state="awaiting_approval")
    conversation = site.mina.ok("GET", f"/v1/conversations/{run['conversation_id']}")
    assert conversation["choice"] == {"engine": "codex", "model": "gpt-5.4", "effort": "high"}
    assert f'about="{APP}:5">\n    return int(' in site.model.asked("Round fees")[0].prompt
    expect(editor.panel.locator("footer")).to_contain_text("Context 2")

    editor.button(APP).click()
    expect(editor.editors.locator(".review-comment")).to_contain_text("2.5 becomes 2.")
    editor.toasts.get_by_role("button", name="Show them").click()
    editor.box.fill("Does a test cover 2.5?")
    editor.comment("RATE = ", "이 값은 그대로 두세요.")
    page.screenshot(path=tmp_path / "vscode.png")  # The one in the manual.
    editor.answer_finding("Keep it an int.")
    expect(latest(editor)).to_contain_text("not sent yet: 2")

    with page.expect_event("load"):
        editor.command("Reload Window")
    expect(editor.box).to_have_value("Does a test cover 2.5?")
    expect(editor.editors.locator(".review-comment")).to_have_count(3)
    editor.box.fill("")
    card = site.mina.pending(run)
    site.lead.ok("POST", f"/v1/approvals/{card['id']}/edit", {"title": "Round fees"})
    expect(latest(editor)).to_contain_text("Reworded by lead.")
    expect(latest(editor).locator(".waiting")).to_contain_text("not sent yet: 2")
    editor.button("Request changes").click()
    editor.fill_in("that go with it: 2", "")
    expect(latest(editor)).to_contain_text("revision 3")
    assert (
        f"{APP}:1\n> RATE = 0.015\n이 값은 그대로 두세요.\n\n"
        f"{APP}:5\n>     return round(amount * RATE)\nKeep it an int.\n"
        f"(On the reviewer's finding: {bankers['message']})"
    ) in site.model.asked("Keep it an int.")[0].prompt

    editor.button("Since the last revision").click()
    for words in ("+ 0.5", "round(", "why 100%?.txt"):
        expect(editor.editors.locator(".multiDiffEditor")).to_contain_text(words)
    editor.toasts.locator(".notification-toast", has_text="표 #1.gif").get_by_text(
        "Open", exact=True
    ).click()
    preview = page.frame_locator("iframe.webview[src*=media-preview]").frame_locator(
        "#active-frame"
    )
    expect(preview.locator("img")).to_have_js_property("naturalWidth", 1)
    editor.editors.get_by_role("tab", name="new in revision 3").click()
    editor.editors.get_by_role("button", name="Approve This Change").click()
    expect(page.get_by_role("dialog")).to_contain_text("a new branch off main")
    page.get_by_role("dialog").get_by_role("button", name="Approve").click()

    expect(editor.button("Check out")).to_be_visible()
    (landed,) = site.mina.items("/v1/changes")
    git(site.clone, "branch", landed["result"]["branch"])
    (site.clone / APP).write_text("my own edit\n")
    editor.button("Check out").click()
    expect(editor.panel.get_by_role("alert")).to_contain_text("your edits are kept")
    assert (site.clone / APP).read_text() == "my own edit\n"
    assert git(site.clone, "branch", "--show-current") == "main"
    expect(editor.button("Check out")).to_be_focused()
    git(site.clone, "restore", ".")
    git(site.clone, "branch", "-D", landed["result"]["branch"])
    editor.button("Check out").click()
    expect(editor.toasts).to_contain_text("You are on")
    assert git(site.clone, "rev-parse", "HEAD") == landed["result"]["commit"]
    assert git(site.clone, "branch", "--show-current") == landed["result"]["branch"]
    assert (site.clone / APP).read_text() == SECOND
    expect(editor.icon.locator(".badge-content")).to_be_hidden()

    with page.context.expect_page() as opened:
        editor.button("Details").click()
    expect(opened.value).to_have_url(re.compile("/simdeong/run/."))
    opened.value.close()


def test_a_discord_conversation_goes_on_with_a_plan_a_question_a_file_and_a_hand_off(site, editor):
    origin = {"channel_id": CHANNEL, "thread_id": "444444444444444444", "title": "환불 수수료"}
    theo = site.person("555555555555555555", MEMBER_ROLE)
    theo.run(plays(site, "환불은요?", Say(f"**Free.** {HOSTILE}")), kind="chat", discord=origin)
    plan = {"title": "Charge for refunds", "steps": ["Add a fee"], "paths": [APP]}
    site.model.on("Plan a refund fee", Call("propose_plan", plan), Say("Here is my plan."))
    site.model.on("Carry out the plan", Ask("Flat or percent?", ["Flat", "Percent"]), Hang())
    site.model.on("Only for cards", Hang())

    editor.button("Go on with a conversation").click()
    editor.pick("환불 수수료")
    expect(latest(editor).locator(".prose")).to_have_text(f"Free. {HOSTILE}")
    expect(editor.panel.locator("main img, main a")).to_have_count(0)

    editor.go_to("refunds.txt", "refunds.txt")
    expect(editor.editors).to_contain_text("refund 0")
    editor.button("+ File").click()
    expect(editor.panel.locator(".piece")).to_contain_text("contracts/refunds.txt")
    editor.menu("Worker").select_option("wallet-api")
    editor.menu("Mode").select_option("plan")
    editor.say("Plan a refund fee")
    expect(latest(editor)).to_contain_text("Add a fee")
    assert REFUNDS.strip() in "".join(site.model.asked("Plan a refund fee")[0].prompts)
    editor.button("Start").click()
    expect(editor.inbox).to_contain_text("Flat or percent?")
    editor.panel.get_by_label("Percent", exact=True).check()
    editor.button("Answer").click()
    expect(latest(editor)).to_contain_text("mina: Percent")
    editor.box.fill("Only for cards")
    editor.button("Steer").click()
    expect(editor.panel.get_by_role("log")).to_contain_text("↪ Only for cards")
    editor.button("Stop").click()
    expect(editor.button("Resume")).to_be_visible()
    (stopped,) = site.mina.items("/v1/runs", outcome="cancelled")
    assert "mina" in stopped["result"]["summary"]

    site.model.on("hand-off summary", Say("Refunds are to get a percent fee."))
    editor.button("Hand off").click()
    expect(editor.panel.locator(".hand-off")).to_contain_text("Refunds are to get a percent fee.")

    writes = Write("fees.md", "# 수수료 표\n"), Say("Written.")
    asked = {"kind": "write", "topic": "fees", "paths": ["fees.md"], "discord": origin}
    theo.run(plays(site, "표로 정리", *writes), **asked)
    editor.button("fees.md").click()
    expect(editor.editors).to_contain_text("# 수수료 표")


def test_another_bots_request_is_announced_as_text_and_denied_in_korean(site, editor):
    asked = site.member.ok("POST", "/v1/approvals", {"project": "payments", "title": HOSTILE})

    toast = editor.toasts.locator(".notification-toast").filter(has_text="Approve this request?")
    expect(toast).to_contain_text("command:workbench")
    expect(toast.locator(".notification-list-item-message a, img")).to_have_count(0)
    toast.get_by_role("button", name="Open").click()
    expect(editor.panel.locator("main")).to_contain_text(HOSTILE)

    light = editor.panel.locator("body").evaluate("body => getComputedStyle(body).color")
    with editor.settings({"simdeong.language": "ko", "workbench.colorTheme": "Abyss"}):
        expect(editor.panel.locator("body")).not_to_have_css("color", light)
        editor.button("거절").click()
        editor.fill_in("사유", "금요일에는 안 됩니다")
        expect(editor.panel.locator("main")).to_contain_text("mina 거절: 금요일에는 안 됩니다")
    assert site.member.ok("GET", f"/v1/approvals/{asked['id']}")["state"] == "denied"


def test_it_says_that_the_runtime_is_gone_keeps_what_was_typed_and_recovers(site, editor):
    editor.menu("Worker").select_option("wallet-api")
    editor.say(plays(site, "Think long", Run("echo thinking"), Hang()))
    expect(editor.panel.get_by_role("log")).to_contain_text("echo thinking")

    site.kill()
    expect(editor.panel.get_by_role("status")).to_contain_text("Out of date since")
    editor.box.fill(edits(site, "Try again", content=f"{SECOND}# again\n"))
    editor.box.press("Enter")
    expect(editor.panel.get_by_role("alert")).to_contain_text("did not answer (HTTP 502)")
    site.start()
    expect(latest(editor)).to_contain_text("Crashed")
    expect(editor.panel.get_by_role("status")).to_be_hidden()
    editor.box.press("Enter")
    expect(latest(editor)).to_contain_text("Land this change?")

    editor.button("Open the diff").click()
    diffs = editor.editors.get_by_role("tab").filter(has_text="revision")
    expect(editor.editors).to_contain_text("# again")
    expect(diffs).not_to_have_count(0)

    stored = [path for path in editor.home.rglob("*") if path.is_file()]
    assert [path for path in stored if site.mina.token.encode() in path.read_bytes()] == []
    site.admin.ok("DELETE", "/v1/tokens/mina")
    site.member.start(plays(site, "any event", Say("Hi.")), kind="chat")
    expect(editor.panel.locator("main")).to_contain_text("does not accept this token")
    expect(diffs).to_have_count(0)
    editor.sign_in(site.address, site.member.token)
    expect(editor.box).to_be_visible()
