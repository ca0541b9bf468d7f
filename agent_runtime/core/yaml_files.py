"""Writes readable YAML, and parses untrusted YAML within limits on depth and size."""

import re
from typing import Any

import yaml

from agent_runtime.core.errors import Invalid
from agent_runtime.core.sentences import say

_MAX_DEPTH = 12
_MAX_NODES = 300_000

# YAML counts these as line breaks, so a literal block would not give them back as they were.
_ODD_BREAKS = re.compile("[\r\x85\u2028\u2029]")


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = '"' if _ODD_BREAKS.search(text) else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)


def dump(data: object) -> bytes:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100).encode()


class Reader:
    """Parses the files of one archive, which share one limit on the number of nodes."""

    def __init__(self) -> None:
        self._nodes_left = _MAX_NODES

    def load(self, content: bytes) -> Any:
        """Every scalar stays a string: the models know its type, and YAML would only guess."""
        try:
            self._measure(content)
            return yaml.load(content, Loader=yaml.CBaseLoader)
        except yaml.YAMLError as error:
            raise Invalid(say("yaml.invalid", cause=" ".join(str(error).split()))) from None

    def _measure(self, content: bytes) -> None:
        depth = 0
        for event in yaml.parse(content, Loader=yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            self._nodes_left -= 1
            if isinstance(event, yaml.AliasEvent):
                raise Invalid(say("yaml.alias"))
            if depth > _MAX_DEPTH:
                raise Invalid(say("yaml.deep", levels=_MAX_DEPTH))
            if self._nodes_left < 0:
                raise Invalid(say("yaml.large", values=_MAX_NODES))
