"""What a release had that today's code lacks. Each function yields one line for each loss."""

from math import inf

_CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_FIXED = ("default", "position", "variable")


def missing(old, new, at=""):
    """Of data. Objects may gain fields, and lists may gain items."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from missing(value, new[key], f"{at} {key}") if key in new else [f"{at} {key}"]
    elif isinstance(old, list) and isinstance(new, list):
        start = 0
        for index, item in enumerate(old):
            gaps = []
            for position in range(start, len(new)):
                gaps.append(list(missing(item, new[position], f"{at} {index}")))
                if not gaps[-1]:
                    start = position + 1
                    break
            yield from min(gaps, key=len, default=[f"{at} {index}"])
    elif old != new:
        yield f"{at}: {old!r} became {new!r}"


def withdrawn(old, new):
    """Of two surfaces."""
    for name, schema in old.items():
        if name in new:
            yield from _narrowed(schema, new[name], name, is_answer=name.endswith(" gives"))
        else:
            yield f"{name} is gone"


def _narrowed(old, new, at, is_answer):
    before, after = _alternatives(old), _alternatives(new)
    for each in before:
        yield from min((list(_changes(each, other, at, is_answer)) for other in after), key=len)
    types = {each.get("type") for each in before}
    if is_answer and None not in types:
        for added in {each.get("type") for each in after} - types:
            yield f"{at} can now be {added or 'anything'}"


def _alternatives(schema):
    if not isinstance(schema, dict):
        return [{} if schema else {"type": "nothing"}]
    shared = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf")}
    listed = schema.get("anyOf") or schema.get("oneOf") or ()
    return [shared | each for part in listed for each in _alternatives(part)] or [shared]


def _changes(old, new, at, is_answer):
    was, now = old.get("type"), new.get("type")
    if was != now and (was if is_answer else now and (was, now) != ("integer", "number")):
        yield f"{at} was {was}, and is {now}"
    if _values(new) and (_values(old) or not is_answer):
        for value in _values(old) or ["any value"]:
            if value not in _values(new):
                yield f"{at} lost {value!r}"
    for name, schema in old.get("properties", {}).items():
        if name in new.get("properties", {}):
            yield from _narrowed(schema, new["properties"][name], f"{at} {name}", is_answer)
        else:
            yield f"{at} {name} is gone"
    for key in ("items", "additionalProperties", "propertyNames"):
        if (key in old or key in new) and not (is_answer and old.get(key) is False):
            opened = is_answer and new.get(key) is False and "properties" in new
            if not opened:
                yield from _narrowed(old.get(key, {}), new.get(key, {}), f"{at} *", is_answer)
    for pattern, schema in old.get("patternProperties", {}).items():
        found = new.get("patternProperties", {}).get(pattern, False)
        yield from _narrowed(schema, found, f"{at} *", is_answer)
    for pair in zip(old.get("prefixItems", ()), new.get("prefixItems", ()), strict=False):
        yield from _narrowed(*pair, f"{at} *", is_answer)

    required = set(old.get("required", ())), set(new.get("required", ()))
    if is_answer:
        yield from (f"{at} {name} may be left out" for name in required[0] - required[1])
        return
    yield from (f"{at} {name} is now required" for name in required[1] - required[0])
    changed = [
        *(key for key in _CEILINGS if new.get(key, inf) < old.get(key, inf)),
        *(key for key in _FLOORS if new.get(key, -inf) > old.get(key, -inf)),
        *(key for key in ("pattern", "format") if key in new and new[key] != old.get(key)),
        *(key for key in _FIXED if key in old and any(missing(old[key], new.get(key)))),
    ]
    yield from (f"{at} {key}: {old.get(key)!r} became {new.get(key)!r}" for key in changed)


def _values(schema):
    return [schema["const"]] if "const" in schema else schema.get("enum", [])
