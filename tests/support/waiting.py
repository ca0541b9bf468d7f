import time


def within(seconds, look):
    """What `look` gives, as soon as that is true or the time is up."""
    deadline = time.monotonic() + seconds
    while not (found := look()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return found


def eventually(look, seconds=60):
    """What `look` gives, once that is true."""
    found = within(seconds, look)
    assert found, f"still {found!r} after {seconds} s"
    return found
