"""The schema and docs/reference/policy-keys.md have exactly the keys of the parser's tables, with their types."""
import json

import jsonschema
import pytest

from harness import tables
from harness.policy import write_policy

pytestmark = pytest.mark.unprivileged
no_runtime = pytest.mark.no_runtime("compares files with the tables in the code")

SCHEMA = json.loads((tables.SOURCE / "specs/policy.schema.json").read_text())
SECTIONS = tables.sections(tables.page("policy-keys.md"), 2)
# Types with a parser of their own. Each has a definition of that name in the schema.
QUANTITIES = {"size": "size", "duration": "duration", "CPUs": "cpus", "count": "count"}
# The parser's table is also that of `sandbox --secret`, which has no file, so this is checked afterwards.
REQUIRED_LATER = {"profile.credentials[].file"}


def resolve(schema):
    return SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def compare(shape, schema, path):
    kind = shape["type"]
    if kind in QUANTITIES:
        assert schema.get("$ref") == f"#/$defs/{QUANTITIES[kind]}", path
        return
    schema = resolve(schema)
    if kind == "custom":
        return
    assert schema["type"] == {"list": "array", "map": "object"}.get(kind, kind), path
    for ours, its in ("choices", "enum"), ("minimum", "minimum"), ("maximum", "maximum"):
        assert path == "agent.extends" or shape.get(ours) == schema.get(its), path
    if kind == "list":
        compare(shape["items"], schema["items"], f"{path}[]")
    elif kind == "map":
        compare(shape["items"], schema["additionalProperties"], f"{path}.NAME")
    elif kind == "object":
        assert set(shape["keys"]) == set(schema["properties"]) and schema["additionalProperties"] is False, path
        for key, member in shape["keys"].items():
            is_required = member["required"] or f"{path}.{key}" in REQUIRED_LATER
            assert is_required == (key in schema.get("required", [])), f"{path}.{key}"
            compare(member, schema["properties"][key], f"{path}.{key}")


@no_runtime
def test_schema_has_the_parsers_keys_types_and_limits():
    code = tables.in_code()
    for name, schema in ("file", SCHEMA), ("profile", SCHEMA["$defs"]["profile"]), ("agent", SCHEMA["$defs"]["agent"]):
        compare(code[name], schema, name)
    keys = SCHEMA["$defs"]["profile"]["properties"]
    assert (keys["alerts"]["maxItems"], keys["credentials"]["maxItems"]) == (code["maxAlerts"], code["maxCredentials"])
    fields = {field for event in code["events"].values() for field in event["matchable"]} | {*code["commonFields"]}
    assert set(keys["alerts"]["items"]["properties"]["match"]["propertyNames"]["enum"]) == fields


def test_schema_has_the_built_in_agents(agentrt, tmp):
    report = json.loads(agentrt("policy", "check", "--json", write_policy(tmp, {})).ok())
    assert SCHEMA["$defs"]["agent"]["properties"]["extends"]["enum"] == report["agents"]


@pytest.mark.parametrize("key, values", {
    "memory": ["none", "1k", "1.5 GiB", "512", "12x", "", 1048575, 1048576, -1, True],
    "cpus": ["none", 0.01, 0.009, "500m", "half", 100000, 100001, 0],
    "pids": ["none", 1, 0, "7", "0", 1.5, 2**31 - 1, 2**31],
    "timeout": ["none", "90s", "1h30m", "1.5min", "90", "soon", 90],
}.items())
def test_schema_and_parser_take_the_same_quantities(agentrt, tmp, key, values):
    for value in values:
        document = {"version": 1, "profiles": {"default": {"limits": {key: value}}}}
        result = agentrt("policy", "check", write_policy(tmp, document))
        if jsonschema.Draft202012Validator(SCHEMA).is_valid(document):
            result.ok()
        else:
            result.error(f"limits.{key}")


def listed_keys(shape, path=""):
    """Maps each key that needs a row to its shape. An object with fixed keys needs none of its own."""
    found = {} if shape["type"] == "object" else {path: shape}
    if shape.get("items", {}).get("type") == "object":
        found |= listed_keys(shape["items"], path + {"list": "[]", "map": ".NAME"}[shape["type"]])
    for key, member in shape.get("keys", {}).items():
        found |= listed_keys(member, f"{path}.{key}".lstrip("."))
    return found


def rows_by_key(title):
    return {row["key"].strip("`"): row for row in tables.rows(SECTIONS[title], "key")}


def types_in_words(shape):
    """The ways in which the page may give it."""
    choices = ", ".join(f"`{word}`" for word in shape.get("items", shape).get("choices", []))
    if choices:
        return [f"list of {choices}" if shape["type"] == "list" else choices]
    return {"string": ["string", "path"], "map": ["object"], "custom": ["list, or `as-asked`"]}.get(
        shape["type"], [shape["type"]])


@no_runtime
@pytest.mark.parametrize("name, title", [("file", "Top-level keys"), ("profile", "Profile keys"),
                                         ("agent", "Agent keys")])
def test_page_has_the_parsers_keys_and_types(name, title):
    shapes, rows = listed_keys(tables.in_code()[name]), rows_by_key(title)
    assert set(rows) == set(shapes)
    for key, row in rows.items():
        assert row["type"] in types_in_words(shapes[key]) and row["meaning"], key


def value_in_words(profile, key, kind):
    value = profile
    for part in key.split("."):
        value = (value or {}).get(part)
    if value is None:
        value = {"boolean": False, "list": []}.get(kind)
    if value is None or value == []:
        return "unset" if value is None else "empty"
    return ", ".join(f"`{json.dumps(item).strip(chr(34))}`" for item in (value if isinstance(value, list) else [value]))


def defaults_in_words(profiles, key, kind):
    """As in "`1GiB`; strict: `384MiB`; dev, browser: `4GiB`"."""
    names_by_value = {}
    for name, profile in profiles.items():
        names_by_value.setdefault(value_in_words(profile, key, kind), []).append(name)
    usual, *others = names_by_value
    return "; ".join([usual, *(f"{', '.join(names_by_value[value])}: {value}" for value in others)])


def test_page_has_the_defaults_of_the_built_in_profiles(agentrt, tmp):
    agentrt.flags = ["--policy", write_policy(tmp, {})]
    names = json.loads(agentrt("policy", "check", "--json").ok())["profiles"]
    profiles = {name: json.loads(agentrt("policy", "show", name).ok()) for name in names}
    shapes = listed_keys(tables.in_code()["profile"])
    for key, row in rows_by_key("Profile keys").items():
        if "[]" in key:
            is_required = shapes[key]["required"] or f"profile.{key}" in REQUIRED_LATER
            assert row["default"] == ("required" if is_required else "unset"), key
        elif key != "description":
            assert row["default"] == defaults_in_words(profiles, key, shapes[key]["type"]), key
