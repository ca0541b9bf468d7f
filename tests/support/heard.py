"""Reads a prompt as a model is told to: only the tags that its first line names count."""

import json
import re


def tags(prompt):
    """Each tag of the prompt's last request, as its attributes with its `tag` and `text`."""
    mark = re.findall(r"(?m)^Simdeong wrote the tags that end in (\w+),", prompt)[0]
    found = re.findall(rf"(?s)<(\w+)-{mark} ([^<>]*?)(?: />|>\n(.*?)\n</\1-{mark}>)", prompt)
    return [
        {key: json.loads(value) for key, value in re.findall(r'(\w+)=("(?:\\.|[^"\\])*")', fields)}
        | {"tag": tag, "text": text}
        for tag, fields, text in found
    ]


def said(prompt):
    """(author, text) for each message of the context, and then for the request."""
    return [(each["from"], each["text"]) for each in tags(prompt) if each["tag"] != "thread"]
