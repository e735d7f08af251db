"""The live page and the API's documentation. Each is one file, and loads nothing from outside."""

import json
import secrets
import shlex
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from .errors import REFUSALS
from .schema import STATUS_MEANINGS
from .server import MIN_TOKEN_CHARS

_EXAMPLE_PATH = {"source_port": 12, "name": "in12"}
_TEMPLATES = Environment(
    loader=PackageLoader(str(__package__), "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)


def live() -> HTMLResponse:
    return _page("live.html.j2", meanings=STATUS_MEANINGS, min_token_chars=MIN_TOKEN_CHARS)


def docs(openapi: dict[str, Any], url: str, needs_token: bool) -> HTMLResponse:
    schemas = openapi["components"]["schemas"]

    def example(schema: dict[str, Any]) -> Any:
        schema = schemas[_type_name(schema)] if "$ref" in schema else schema
        if "properties" in schema:
            members = ((key, example(member)) for key, member in schema["properties"].items())
            return {key: value for key, value in members if value is not None}
        if "items" in schema:
            return [example(schema["items"])]
        return schema.get("examples", schema.get("enum", [schema.get("const")]))[0]

    def call(method: str, path: str, operation: dict[str, Any]) -> str:
        lines = [f"curl -sS -X {method.upper()} {shlex.quote(url + path.format(**_EXAMPLE_PATH))}"]
        if needs_token:
            lines.append('-H "Authorization: Bearer $LIGHTPACE_TOKEN"')
        if "requestBody" in operation:
            body = example(operation["requestBody"]["content"]["application/json"]["schema"])
            lines += ["-H 'Content-Type: application/json'", f"-d {shlex.quote(json.dumps(body))}"]
        return " \\\n  ".join(lines)

    return _page(
        "docs.html.j2",
        paths=openapi["paths"],
        schemas=schemas,
        type_name=_type_name,
        call=call,
        needs_token=needs_token,
        meanings=STATUS_MEANINGS,
        refusals=REFUSALS,
    )


def _type_name(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if "anyOf" in schema:
        return " or ".join(map(_type_name, schema["anyOf"]))
    if "items" in schema:
        return f"list of {_type_name(schema['items'])}"
    if "enum" in schema or "const" in schema:
        return ", ".join(map(json.dumps, schema.get("enum") or [schema["const"]]))
    return schema.get("type", "any")


def _page(template: str, **values: Any) -> HTMLResponse:
    nonce = secrets.token_urlsafe(16)
    policy = (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )
    html = _TEMPLATES.get_template(template).render(nonce=nonce, **values)
    return HTMLResponse(html, headers={"Content-Security-Policy": policy})
