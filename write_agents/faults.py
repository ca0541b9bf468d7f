"""What can be wrong with a name or a file: a code and fields, and their wording in English."""

from dataclasses import dataclass

WORDING = {
    # These go on from a topic or a path.
    "topic_has_slash": "has a slash; a topic is the name of one folder",
    "no_paths": "has an empty list of paths; declare at least one",
    "too_many_paths": "is over the limit of {most} paths",
    "absolute": "is absolute; give a path inside the topic's folder",
    "long_path": "is longer than {most} bytes",
    "extension": "needs one of the allowed extensions: {allowed}",
    "empty_name": "has an empty name",
    "long_name": "has a name longer than {most} bytes (a Korean letter takes 3)",
    "backslash": "has a backslash; folders are separated by /",
    "dots": "has '{name}' as a name",
    "invisible": "has the control or invisible character {letter}",
    "hidden": "has a hidden name, which starts with a dot",
    "padded": "has a name that starts or ends with a space, or ends with a dot",
    "device": "has a name that Windows reserves for a device",
    "duplicate": "is a duplicate of {other}",
    "clash": "clashes with {other}: one name cannot be both a file and a folder",
    # These stand by themselves.
    "undeclared": "not declared",
    "more_undeclared": "more undeclared files, which are not listed",
    "too_many": "it is over the limit of {most} files",
    "more_files": "more files, which are not listed",
    "missing": "it is missing",
    "unreadable": "it cannot be read: {cause}",
    "linked_folder": "{folder} is a link",
    "not_a_folder": "{folder} is not a folder",
    "link": "it is a link",
    "irregular": "it is not a regular file",
    "hard_link": "it is a hard link",
    "too_large": "it is too large: {size:,} bytes, over {most:,}",
    "empty": "it is empty",
    "not_image": "it is not a {kind} image",
    "not_utf8": "it is not UTF-8 text (at byte {at})",
    "nul_bytes": "it is not text: it holds NUL bytes",
    "bad_json": "it is not valid JSON: {cause}",
    "xml_entities": "it declares XML entities, which are not accepted",
    "bad_xml": "it is not well-formed XML: {cause}",
    "not_svg": "its root element is not <svg>",
    "wide_row": "line {line} has {size} fields, but the header has {most}",
    "bad_csv": "it is not valid CSV: {cause} on line {line}",
    "fenced": "it is wrapped in a Markdown code fence",
    "no_html": "it has no HTML element",
}


@dataclass(init=False)
class Fault:
    code: str
    fields: dict[str, str | int]

    def __init__(self, code: str, **fields: str | int) -> None:
        self.code, self.fields = code, fields

    def __str__(self) -> str:
        return WORDING[self.code].format_map(self.fields)
