from agent_runtime.runs.slots import Claimant, Slots


def claimants(text):
    """Each word is a project's letter, a person's letter, and a number."""
    return [Claimant(word, word[0], word[1]) for word in text.split()]


def started(total, projects, holders, waiting, slots=None):
    shared = (slots or Slots()).share(total, projects, claimants(holders), claimants(waiting))
    return " ".join(each.run_id for each in shared)


def test_a_single_project_gets_every_slot_in_order():
    assert started(3, "A", "", "Ax1 Ax2 Ax3 Ax4") == "Ax1 Ax2 Ax3"


def test_a_slot_stays_free_for_a_project_that_has_none():
    assert started(3, "AB", "", "Ax1 Ax2 Ax3") == "Ax1 Ax2"
    assert started(3, "AB", "Ax1 Ax2", "Ax3 By1") == "By1"
    assert started(3, "AB", "By1", "Ax1 Ax2") == "Ax1 Ax2"
    assert started(1, "AB", "", "Ax1 Ax2") == "Ax1"


def test_idle_projects_keep_a_quarter_of_the_slots_at_most():
    waiting = " ".join(f"Ax{n}" for n in range(8))
    assert len(started(8, "ABCDEF", "", waiting).split()) == 6


def test_who_holds_least_goes_first_by_project_and_then_by_person():
    assert started(4, "AB", "Ax1 Ax2 Bx1", "Ax3 Ay1 Bx2") == "Bx2"
    assert started(3, "A", "Ax1 Ax2", "Ax3 Ay1") == "Ay1"


def test_one_slot_goes_round():
    slots, waiting, order = Slots(), ["Ax1", "Ax2", "Ax3", "Ay1", "Bx1", "Bx2"], []
    while waiting:
        order.append(started(1, "AB", "", " ".join(waiting), slots))
        waiting.remove(order[-1])
    assert order == ["Ax1", "Bx1", "Ay1", "Bx2", "Ax2", "Ax3"]


def test_nothing_starts_above_a_limit_that_was_lowered():
    assert started(1, "AB", "Ax1 Ax2", "By1") == ""
