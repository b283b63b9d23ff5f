"""Lists the public surface of a checkout of Tower, one fact a line.

It imports nothing of Tower's: it runs the checkout's commands and speaks MCP to its engine. So the same code
describes an old release and today's tree, however the modules are arranged.
"""

import json
import re

from tests.releases.scenario import Scenario

_CLICK_TREE = """
import click, json
from tower.cli.group import tower
print(json.dumps(click.Context(tower, info_name="tower").to_info_dict()["command"], default=str))
"""
_ENUMERATED = {
    *("answer", "by", "cause", "clearance", "code", "gate", "held_for", "hooks", "kind", "move"),
    *("needs", "reason", "refused", "result", "severity", "signal", "state", "taint", "up_to"),
}
"""JSON fields whose values programs compare against."""


def collect(checkout, scratch):
    with Scenario(checkout, scratch) as scenario:
        scenario.play()
        facts = {
            *commands(json.loads(scenario.python("-c", _CLICK_TREE))),
            *schema_facts("factory ", json.loads(scenario.tower("check", "--schema"))),
            *documented_events((checkout / "docs/events.md").read_text()),
        }
    for tool in scenario.tools:
        facts |= {f"tool {tool['name']}", *schema_facts(f"tool {tool['name']} ", tool["inputSchema"])}
    for source, output in scenario.outputs:
        facts |= {source, *fields(f"{source} ", output)}
    return facts


def commands(command, words="command tower"):
    yield words
    arguments = [each for each in command["params"] if each["param_type_name"] == "argument"]
    for parameter in command["params"]:
        if parameter in arguments:
            names = [f"<argument {arguments.index(parameter) + 1}>"]
        else:
            takes = "" if parameter["is_flag"] else " VALUE"
            names = [name + takes for name in (*parameter["opts"], *parameter["secondary_opts"])]
        for name in names:
            yield f"{words} {name}" + ("" if parameter["required"] else " (optional)")
            yield f"{words} {name}"
            yield from (f"{words} {name} = {choice}" for choice in parameter["type"].get("choices", ()))
    for name, subcommand in command.get("commands", {}).items():
        yield from commands(subcommand, f"{words} {name}")


def schema_facts(path, schema, root=None):
    """The keys of a JSON Schema, the types and values that each accepts, and whether it may be left out."""
    root = root or schema
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    for choice in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from schema_facts(path, choice, root)
    if values := schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield from (f"{path} = {value}" for value in values)
    elif schema.get("type") not in (None, "null", "object", "array"):
        yield f"{path} takes {schema['type']}"
    for name, inner in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        if name not in schema.get("required", ()):
            yield f"{path}.{name} (optional)"
        yield from schema_facts(f"{path}.{name}", inner, root)
    named = [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
    for suffix, inner in (("[]", schema.get("items")), *((".*", each) for each in named)):
        if isinstance(inner, dict):
            yield from schema_facts(path + suffix, inner, root)


def fields(path, value):
    if isinstance(value, list):
        for item in value:
            yield from fields(f"{path}[]", item)
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield f"{path}.{name}"
            if name in _ENUMERATED and isinstance(inner, str):
                yield f"{path}.{name} = {inner}"
            yield from fields(f"{path}.{name}", inner)


def documented_events(page):
    """Covers the events that the scenario cannot cause. `test_manual.py` holds this page to the code."""
    for kinds, listed in re.findall(r"(?m)^\| (`.*?)\| ?((?:`\w+`(?:, )?)*)", page):
        for kind in re.findall(r"`(.*?)`", kinds):
            yield f"documented event {kind}"
            yield from (f"documented event {kind} .{name}" for name in re.findall(r"\w+", listed))
