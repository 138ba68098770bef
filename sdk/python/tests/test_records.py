"""Holds the records to the API's description."""

import dataclasses

import pytest
import yaml

import dsec


@pytest.fixture
def schemas(source):
    return yaml.safe_load((source / "sdk/openapi.yaml").read_text())["components"]["schemas"]


def test_a_record_has_the_keys_of_the_schema_of_its_name(schemas):
    ours = {
        name: {field.metadata.get("key", field.name) for field in dataclasses.fields(record)}
        for name, record in vars(dsec.records).items()
        if dataclasses.is_dataclass(record) and name in schemas
    }
    assert len(ours) > 10
    assert ours == {name: set(schemas[name]["properties"]) for name in ours}
