"""Compares JSON documents, where the newer may have gained keys."""

TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


def keys(value, path=""):
    """The path of every key, and with its type unless it is null. An array's items share one path."""
    found = {path} | ({f"{path}: {TYPES[type(value)]}"} if value is not None else set())
    if isinstance(value, dict):
        found.update(*(keys(member, f"{path}.{name}") for name, member in value.items()))
    elif isinstance(value, list):
        found.update(*(keys(item, f"{path}[]") for item in value))
    return found


def trimmed(new, old):
    """`new` without the keys that `old` lacks, so that it equals `old` if nothing else has changed."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: trimmed(member, old[name]) for name, member in new.items() if name in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [trimmed(*pair) for pair in zip(new, old)]
    return new
