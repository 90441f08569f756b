"""Signatures: a common description of JSON values, JSON schemas and other public names.

A signature maps each name to its set of properties, such as JSON types, `optional` and `=value`
for each value of an enumeration. `a.b` is a nested field, and `a[]` is an element of an array.
"""

import csv
import io
import tomllib
from collections import defaultdict
from pathlib import Path

JSON_TYPES = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


def load_snapshot(name):
    """Return the signatures of `snapshot/<name>.toml`, by section."""
    path = Path(__file__).with_name("snapshot") / f"{name}.toml"
    return {
        section: {
            field: set(properties.split()) - {"present"}
            for properties, fields in groups.items()
            for field in fields.split()
        }
        for section, groups in tomllib.loads(path.read_text(encoding="utf-8")).items()
    }


def find_removals(expected, actual):
    """Return one message for each name or property of `expected` that `actual` lacks."""
    return [
        f"{name}: expected {sorted(properties)}, got {sorted(actual.get(name, ['no such name']))}"
        for name, properties in expected.items()
        if name not in actual or not properties <= actual[name]
    ]


def describe_values(*values):
    """Return the combined signature of JSON values. A null adds its name, but no type."""
    signature = defaultdict(set)

    def visit_value(value, path):
        signature[path].update(() if value is None else [JSON_TYPES[type(value)]])
        if isinstance(value, dict):
            for key, child in value.items():
                visit_value(child, f"{path}.{key}".lstrip("."))
        elif isinstance(value, list):
            for child in value:
                visit_value(child, f"{path}[]")

    for value in values:
        visit_value(value, "")
    signature.pop("", None)
    return dict(signature)


def describe_csv_header(text):
    """Return the signature of a CSV header: each column with its index, from 0."""
    header = next(csv.reader(io.StringIO(text.removeprefix("\ufeff"))))
    return {column: {f"column={index}"} for index, column in enumerate(header)}


def describe_operation(operation, schemas):
    """Return the signature of an OpenAPI operation: parameters, request and 2xx responses."""
    signature = defaultdict(set)

    def visit_schema(schema, path, references=()):
        if reference := schema.get("$ref"):
            if reference not in references:
                target = schemas[reference.rpartition("/")[2]]
                visit_schema(target, path, (*references, reference))
            return
        signature[path].update({schema.get("type")} - {None})
        values = [schema["const"]] if "const" in schema else schema.get("enum", [])
        signature[path].update(f"={value}" for value in values)
        for keyword in ("anyOf", "oneOf", "allOf"):
            for variant in schema.get(keyword, []):
                visit_schema(variant, path, references)
        for name, child in schema.get("properties", {}).items():
            visit_schema(child, f"{path}.{name}", references)
            if path.startswith("request") and name not in schema.get("required", []):
                signature[f"{path}.{name}"].add("optional")
        for keyword, suffix in (("items", "[]"), ("additionalProperties", ".*")):
            if isinstance(schema.get(keyword), dict):
                visit_schema(schema[keyword], path + suffix, references)

    def visit_input(definition, schema, path):
        visit_schema(schema, path)
        if not definition.get("required"):
            signature[path].add("optional")

    parameters = operation.get("parameters", [])
    # A client never sends the name of a path parameter, so its index identifies it.
    for index, parameter in enumerate(each for each in parameters if each["in"] == "path"):
        visit_input(parameter, parameter["schema"], f"path.{index}")
    for parameter in (each for each in parameters if each["in"] != "path"):
        visit_input(parameter, parameter["schema"], f"{parameter['in']}.{parameter['name']}")
    request = operation.get("requestBody", {})
    for content in request.get("content", {}).values():
        visit_input(request, content["schema"], "request")
    for status_code, response in operation["responses"].items():
        if status_code.startswith("2"):
            for media_type, content in response.get("content", {}).items():
                signature[status_code].add(media_type)
                visit_schema(content.get("schema", {}), status_code)
    return dict(signature)
