import time


def within(seconds, look):
    """What `look` gives, as soon as that is true or the time is up."""
    began = time.monotonic()
    while not (found := look()) and (waited := time.monotonic() - began) < seconds:
        time.sleep(min(0.02 + waited / 20, 0.1))
    return found


def eventually(look, seconds=60):
    """What `look` gives, once that is true."""
    found = within(seconds, look)
    assert found, f"still {found!r} after {seconds} s"
    return found
