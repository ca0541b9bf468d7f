"""Where agents and checks run. `protocol.py` is all that a step knows of that."""
