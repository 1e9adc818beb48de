"""The OpenAPI description, made from the calls and the classes of their JSON."""

from typing import Any

import msgspec

from neardup_db.service import wire
from neardup_db.service.server.calls import CALLS

_KEY = {
    "name": wire.KEY_HEADER,
    "in": "header",
    "description": "A unique name for this write. A repeat of it gets the first answer.",
    "schema": {"type": "string", "maxLength": wire.MAX_KEY_LENGTH},
}


def describe(needs_token: bool) -> dict[str, Any]:
    shapes = [shape for call in CALLS for shape in (call.request, call.answer)]
    (failure, terms, *schemas), components = msgspec.json.schema_components(
        [wire.Failure, wire.Terms, *shapes], ref_template="#/components/schemas/{name}"
    )

    def operation(name: str, summary: str, answer: dict[str, Any]) -> dict[str, Any]:
        responses = {
            "200": {"description": "Done.", **answer},
            "default": {"description": "Refused or failed.", **_json(failure)},
        }
        return {"operationId": name, "summary": summary, "responses": responses}

    text = {"content": {"text/plain": {"schema": {"type": "string"}}}}
    health = operation("health", "Whether the index can be read.", _json({"type": "object"}))
    paths = {
        "/health": {"get": health | {"security": []}},
        "/metrics": {"get": operation("metrics", "Prometheus metrics.", text)},
        f"{wire.PREFIX}terms": {"get": operation("terms", "Settings and limits.", _json(terms))},
    }
    for call, request, answer in zip(CALLS, schemas[::2], schemas[1::2], strict=True):
        described = operation(call.name, call.summary, _json(answer))
        if call.method == "POST":
            described["requestBody"] = {"required": True, **_json(request)}
        if call.writes:
            described["parameters"] = [_KEY]
        paths[wire.PREFIX + call.name] = {call.method.lower(): described}
    return {
        "openapi": "3.1.0",
        "info": {"title": "neardup-db", "version": wire.PREFIX.strip("/v")},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if needs_token else [],
    }


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
