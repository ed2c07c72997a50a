"""An independent validator agrees with the published schemas about real documents."""

import json
from pathlib import Path
from typing import Any

import pytest
import yaml
from jsonschema import Draft202012Validator
from melra import Certificate, MelraClient, Receipt

ROOT = Path(__file__).parents[3]
DOCUMENTS = [
    file for pattern in ("*.json", "workflows/*.json", "workflows/*.yaml") for file in (ROOT / "examples").glob(pattern)
]


def schema(name: str) -> Any:
    document = json.loads((ROOT / f"schemas/{name}.schema.json").read_bytes())
    Draft202012Validator.check_schema(document)
    return document


@pytest.mark.parametrize("file", DOCUMENTS, ids=lambda file: file.name)
def test_each_example_fits_its_schema_and_a_stray_key_does_not(file: Path) -> None:
    document = yaml.safe_load(file.read_bytes())
    name = "request" if "operation" in document else "workflow" if "nodes" in document else "policy"
    validator = Draft202012Validator(schema(name))
    validator.validate(document)
    assert not validator.is_valid({**document, "stray": 1})


@pytest.mark.anyio
@pytest.mark.parametrize("example", ["verified-write", "terminal-check"])
async def test_real_records_fit_their_schemas(example: str) -> None:
    async with MelraClient() as client:
        task = await client.plan(json.loads((ROOT / f"examples/{example}.json").read_bytes()))
        report = await client.execute(task["id"], task.get("approval"))
    Draft202012Validator(schema("receipt")).validate(report["receipt"])
    Draft202012Validator(schema("certificate")).validate(report["certificate"])


def test_the_sdk_declares_every_key_of_a_record() -> None:
    assert Receipt.__annotations__.keys() == schema("receipt")["properties"].keys()
    assert Certificate.__annotations__.keys() == schema("certificate")["properties"].keys()
