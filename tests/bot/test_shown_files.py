"""Files that an agent shows, on results and cards."""

from agent_runtime.demo.model import Run, Say, Write

PNG = b"\x89PNG\r\n\x1a\nchart"
DRAW = Run(r"printf '\x89PNG\r\n\x1a\nchart' > /srv/outbox/chart.png")
SCRIPT = Run("echo true > /srv/outbox/run.sh")


def test_an_answer_has_its_files_and_says_what_was_refused(team):
    thread = team.ask("수수료 그래프를 그려 주세요", DRAW, SCRIPT, Say("그렸습니다."))
    answer = team.wait_for(thread, "그렸습니다.")

    assert team.discord.files(answer) == {"chart.png": PNG}
    assert "`run.sh` 파일은 첨부하지 않았습니다" in answer["content"]


def test_a_land_card_has_them_and_its_result_does_not_repeat_them(team):
    huge = Run("seq 1600000 > /srv/outbox/huge.log")
    steps = Write("app.py", "FEE = 61\n"), DRAW, SCRIPT, huge, Say("Raised.")
    thread = team.ask("raise the fee and plot it", *steps)
    card = team.wait_for(thread, "Land this change?")
    text, files = card["content"], list(team.discord.files(card))
    team.discord.click(team.lee, card, "approve")
    result = team.wait_for(thread, "Landed")

    assert files == ["change.diff", "chart.png"]
    assert "From the agent: `chart.png`" in text
    assert "`run.sh` is not attached" in text
    assert "/download/" in text
    assert (team.discord.files(result), "run.sh" in result["content"]) == ({}, False)
