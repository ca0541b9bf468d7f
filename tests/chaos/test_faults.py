"""What a fault concludes from the database."""

from tests.chaos.faults import started_after


def test_a_planned_stop_answers_only_for_the_runs_that_its_process_started():
    lives = {
        "new": ["created", "running"],
        "resumed": ["created", "running", "queued", "running"],
        "left by a crash": ["created", "running", "awaiting_approval", "running"],
        "untouched": ["created", "running", "progress"],
    }
    history = [
        (run, f"run.{event}", 20 if place == len(events) else 0)
        for run, events in lives.items()
        for place, event in enumerate(events, 1)
    ]

    assert started_after(10, history) == ["new", "resumed"]
