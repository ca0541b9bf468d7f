"""A Notion workspace in memory, for respx. It holds requests to the documented limits."""

import json
import re
from dataclasses import dataclass, field
from uuid import UUID

import httpx

BOT, PERSON = "the-connection", "a-person"
COLUMNS = {
    "Task": "title",
    "Phase": "select",
    "Owner": "rich_text",
    "Status": "status",
    "Priority": "select",
    "Group": "multi_select",
    "Subgroup": "select",
    "Notes": "rich_text",
}
_CODES = {
    400: "validation_error",
    401: "unauthorized",
    404: "object_not_found",
    429: "rate_limited",
}


class Refused(Exception):
    pass


def require(condition, what, status=400):
    if not condition:
        raise Refused(status, what)


def words(rich_text):
    return "".join(piece["text"]["content"] for piece in rich_text)


@dataclass
class Fault:
    request: str
    """A pattern for "METHOD path"."""
    status: int | None
    """None loses the answer, after the request has taken effect."""
    skip: int = 0
    times: int = 1
    headers: dict = field(default_factory=dict)


class Workspace:
    def __init__(self, token):
        self.token, self.nodes, self.faults, self.calls = token, {}, [], []
        self.columns = dict(COLUMNS)
        self.home, self.database, self.source = (self.add(None, "root", {})["id"] for _ in range(3))

    def add(self, parent, kind, content, by=BOT, at=None):
        node = {"id": str(UUID(int=len(self.nodes) + 1)), "type": kind, kind: content}
        node |= {"created_by": {"id": by}, "in_trash": False, "children": [], "above": parent}
        self.nodes[node["id"]] = node
        if parent:
            siblings = self.nodes[parent]["children"]
            siblings.insert(len(siblings) if at is None else at, node["id"])
        return node

    def under(self, parent, kind=None):
        nodes = (self.nodes[each] for each in self.nodes[parent]["children"])
        return [node for node in nodes if not node["in_trash"] and kind in (None, node["type"])]

    def lines(self, parent):
        return [words(node[node["type"]]["rich_text"]) for node in self.under(parent)]

    def __call__(self, request):
        call = f"{request.method} {request.url.path.removeprefix('/v1/')}"
        self.calls.append(call)
        fault = self._fault(call)
        try:
            require(not (fault and fault.status), "Told to fail.", fault and fault.status)
            require(request.headers["authorization"] == f"Bearer {self.token}", "Bad token.", 401)
            require(request.headers["notion-version"] == "2026-03-11", "version")
            require(len(request.content) <= 500_000, "payload")
            body = json.loads(request.content or "{}")
            self._check(body)
            answer = self._answer(re.split("[ /]", call), body, request.url.params)
        except Refused as refused:
            status, message = refused.args
            problem = {"object": "error", "code": _CODES.get(status), "message": message}
            return httpx.Response(status, json=problem, headers=fault.headers if fault else {})
        if fault:
            raise httpx.ReadTimeout("The answer was lost.")
        return httpx.Response(200, json=answer)

    def _fault(self, call):
        for fault in self.faults:
            if fault.times and re.match(fault.request, call):
                fault.skip -= 1
                if fault.skip < 0:
                    fault.times -= 1
                    return fault
        return None

    def _check(self, value):
        if isinstance(value, dict):
            require(len(value.get("content", "").encode("utf-16-le")) <= 4000, "text.content")
            require("," not in value.get("name", ""), "An option has no commas.")
            if "content" in value.get("text", ()):
                value["plain_text"] = value["text"]["content"]
            value = list(value.values())
        if isinstance(value, list):
            require(len(value) <= 100, "An array has at most 100 elements.")
            for each in value:
                self._check(each)

    def _answer(self, call, body, query):
        if call[2:] not in ([], ["me"]):
            require(call[2] in self.nodes, "Could not find it.", 404)
            require(call[0] == "GET" or not self._trashed(call[2]), "It is in the trash.")
        match call:
            case ["GET", "users", "me"]:
                return {"id": BOT}
            case ["GET", "databases", _]:
                return {"data_sources": [{"id": self.source}]}
            case ["GET", "data_sources", _]:
                return {"properties": {name: {"type": kind} for name, kind in self.columns.items()}}
            case ["POST", "data_sources", source, "query"]:
                name, part = body["filter"]["property"], body["filter"]["rich_text"]["contains"]
                rows = self.under(source)
                return {"results": [r for r in rows if part in words(r["row"][name]["rich_text"])]}
            case ["GET", "pages", page]:
                node = self.nodes[page]
                parent = {"data_source_id" if "row" in node else "page_id": node["above"]}
                return node | {"in_trash": self._trashed(page), "parent": parent}
            case ["POST", "pages"] if "page_id" in body["parent"]:
                require(body["parent"]["page_id"] in self.nodes, "Could not find it.", 404)
                title = words(body["properties"]["title"]["title"])
                return self.add(body["parent"]["page_id"], "child_page", {"title": title})
            case ["POST", "pages"]:
                return self.add(body["parent"]["data_source_id"], "row", self._cells(body))
            case ["PATCH", "pages", row]:
                self.nodes[row]["row"].update(self._cells(body))
                return self.nodes[row]
            case ["GET", "blocks", block, "children"]:
                start, found = int(query.get("start_cursor", 0)), self.under(block)
                more = {"has_more": len(found) > start + 100, "next_cursor": str(start + 100)}
                return {"results": found[start : start + 100], **more}
            case ["PATCH", "blocks", block, "children"]:
                on_top = body.get("position") == {"type": "start"}
                return {"results": self._append(block, body["children"], on_top)}
            case ["DELETE", "blocks", block]:
                self.nodes[block]["in_trash"] = True
                return self.nodes[block]
        raise Refused(400, "No such route.")

    def _append(self, parent, blocks, on_top=False):
        made = []
        for number, block in enumerate(blocks):
            content = block[block["type"]]
            made.append(self.add(parent, block["type"], content, at=number if on_top else None))
            self._append(made[-1]["id"], content.pop("children", ()))
        return made

    def _cells(self, body):
        for name, value in body["properties"].items():
            require([self.columns.get(name)] == list(value), f"{name} has another type.")
        return body["properties"]

    def _trashed(self, node_id):
        node = self.nodes.get(node_id)
        return bool(node) and (node["in_trash"] or self._trashed(node["above"]))
