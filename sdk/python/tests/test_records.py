"""Checks the records against openapi.yaml, which openapi_test.cc checks against the C++ records."""

import dataclasses
import types
import typing
from collections.abc import Mapping, Sequence

import pytest
import yaml

import dsec

# Where a record's schema is, if it does not have the record's name.
SCHEMA_PATHS = {
    "ChangedFile": "Review/properties/files/items",
    "Finding": "RolloutOutcome/properties/findings/items",
    "HealthCheck": "EntrypointStarted/properties/health_check",
    "Image": "DrivenToolResult/properties/images/items",
    "NetworkMembership": "CreateRequest/properties/private_network",
    "Outcome": "RolloutOutcome",
    "RelayedCall": "NextCall/properties/call",
    "Step": "DrivenStep",
    "ToolCall": "DrivenToolCall",
    "ToolResult": "DrivenToolResult",
}
NOT_IN_THE_API = {"Chunk", "PortAddress", "RolloutResult", "Summary"}
CONVERTED_BEFORE_SENDING = {("Runtime", "network")}
JSON_TYPES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    bytes: "string",
    list: "array",
    Sequence: "array",
    dict: "object",
    Mapping: "object",
}
RECORDS = {
    name: record
    for name, record in vars(dsec.records).items()
    if dataclasses.is_dataclass(record) and name not in NOT_IN_THE_API
}


@pytest.fixture
def schemas(source):
    return yaml.safe_load((source / "sdk/openapi.yaml").read_text())["components"]["schemas"]


def check_type(kind, schema, schemas, place):
    schema = schema.get("anyOf", [schema])[0]
    if "$ref" in schema:
        schema = schemas[schema["$ref"].split("/")[-1]]
    if kind is typing.Any:
        assert "type" not in schema, place
        return
    described = schema["type"][0] if isinstance(schema["type"], list) else schema["type"]
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        check_type(arguments[0], schema, schemas, place)
    elif origin is typing.Literal:
        assert set(arguments) == set(schema["enum"]) - {None}, place
    elif dataclasses.is_dataclass(kind):
        check_record(kind, schema, schemas)
    else:
        assert JSON_TYPES[origin or kind] == described, place
        if arguments:
            inner = schema["items" if described == "array" else "additionalProperties"]
            check_type(arguments[-1], inner, schemas, place)


def check_record(record, schema, schemas):
    kinds = typing.get_type_hints(record)
    fields = {each.metadata.get("key", each.name): each.name for each in dataclasses.fields(record)}
    assert set(fields) == set(schema["properties"]), record.__name__
    for key, name in fields.items():
        if (record.__name__, key) not in CONVERTED_BEFORE_SENDING:
            check_type(kinds[name], schema["properties"][key], schemas, (record.__name__, key))


def test_each_record_has_the_keys_types_and_values_of_its_schema(schemas):
    assert len(RECORDS) > 10
    for name, record in RECORDS.items():
        schema = schemas
        for step in SCHEMA_PATHS.get(name, name).split("/"):
            schema = schema[step]
        check_record(record, schema, schemas)
