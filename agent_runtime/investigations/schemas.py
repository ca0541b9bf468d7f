"""`python -m agent_runtime.investigations.schemas DIR` writes the published JSON Schemas."""

import sys
from pathlib import Path

from agent_runtime.features.investigations.schemas import files

if __name__ == "__main__":
    for name, text in files().items():
        Path(sys.argv[1], name).write_text(text)
