"""Prints `sluice_rag/api.py`: a TypedDict for each request and reply in the OpenAPI document that it is given.

General generators make a class of each flattened part, and no usable union of the optional ones.
"""

import json
import sys
from pathlib import Path
from typing import Any

Schema = dict[str, Any]
HEAD = """\
\"\"\"Each request and reply, as written by `write_api.py`. The service's `/docs` explains their fields.\"\"\"

from typing import Any, Literal, NotRequired, TypedDict
"""
PLAIN = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}


class Writer:
    """Writes each type once, after those that it needs."""

    def __init__(self, schemas: dict[str, Schema]) -> None:
        self.schemas = schemas
        self.written: dict[str, str] = {}

    def named(self, reference: str) -> str:
        name = reference.rpartition("/")[2]
        if name not in self.written:
            schema = self.schemas[name]
            if fields := self.fields(schema):
                lines = (f"    {field}: {kind}" for field, kind in fields.items())
                self.written[name] = "\n".join([f"class {name}(TypedDict):", *lines])
            else:
                self.written[name] = f"{name} = {self.kind(schema)}"
        return name

    def fields(self, schema: Schema, *, is_there: bool = True) -> dict[str, str]:
        if "$ref" in schema:
            return self.fields(self.schemas[schema["$ref"].rpartition("/")[2]], is_there=is_there)
        fields: dict[str, str] = {}
        for part in schema.get("allOf", []):
            fields |= self.fields(part, is_there=is_there)
        for part in schema.get("anyOf", []):
            fields |= self.fields(part, is_there=False)
        for name, field in schema.get("properties", {}).items():
            kind = self.kind(field)
            fields[name] = kind if is_there and name in schema.get("required", []) else f"NotRequired[{kind}]"
        return fields

    def kind(self, schema: Schema) -> str:
        match schema:
            case {"$ref": reference}:
                return self.named(reference)
            case {"oneOf": choices} | {"anyOf": choices}:
                return " | ".join(sorted({self.kind(choice) for choice in choices}, key=lambda it: (it == "None", it)))
            case {"enum": words}:
                return f"Literal{words!r}"
            case {"type": [*kinds]}:
                return self.kind({"oneOf": [{**schema, "type": kind} for kind in kinds]})
            case {"type": "array"}:
                return f"list[{self.kind(schema.get('items', {}))}]"
            case {"type": "object"}:
                return f"dict[str, {self.kind(schema.get('additionalProperties') or {})}]"
            case _:
                return PLAIN.get(schema.get("type", ""), "Any")


def main() -> None:
    document = json.loads(Path(sys.argv[1]).read_text())
    writer = Writer(document["components"]["schemas"])
    for route in (route for path, route in document["paths"].items() if path.startswith("/v1/")):
        for operation in route.values():
            for body in filter(None, [operation.get("requestBody"), operation["responses"]["200"]]):
                writer.kind(body["content"]["application/json"]["schema"])
    print(HEAD, *writer.written.values(), sep="\n")


if __name__ == "__main__":
    main()
