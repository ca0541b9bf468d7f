"""What every route builds on: the caller, paging, and request and response bodies."""
