from agent_runtime.attachments.formats.reading import Gap, Reading, Unreadable, listed
from agent_runtime.core.decoding import decode


def read_text(name: str, data: bytes) -> Reading:
    if (found := decode(data)) is None:
        raise Unreadable("binary")
    gaps = []
    if found.misfit_lines:
        gaps.append(Gap("misfit_bytes", name, listed(found.misfit_lines)))
    if found.is_guess:
        gaps.append(Gap("guessed_encoding", name, found.encoding.upper()))
    return Reading(found.text, gaps)
