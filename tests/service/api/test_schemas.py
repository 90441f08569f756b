"""The API's description is complete: in OpenAPI, and in docs/api.md."""

import re
from pathlib import Path

import pytest
from fastapi.routing import APIRoute, iter_route_contexts

from meltwatch.core.faults import FaultCode
from meltwatch.service.api.application import create_application
from meltwatch.service.config.settings import Settings

API_MANUAL = Path(__file__).parents[3] / "docs" / "api.md"


@pytest.fixture(scope="module")
def application():
    return create_application(Settings(source="none"))


def has_typed_body(response):
    """Whether an OpenAPI response names a model, or a media type other than JSON."""
    content = response.get("content", {})
    if "application/json" not in content:
        return bool(content)
    schema = content["application/json"]["schema"]
    return all("$ref" in variant for variant in schema.get("anyOf", [schema]))


def test_every_documented_route_has_a_response_schema(application):
    typed_by_route = {
        (method, path): has_typed_body(response)
        for path, operations in application.openapi()["paths"].items()
        for method, operation in operations.items()
        for status_code, response in operation["responses"].items()
        if status_code.startswith("2")
    }
    assert len(typed_by_route) > 30
    assert [route for route, is_typed in typed_by_route.items() if not is_typed] == []


def test_no_undocumented_route_returns_json(application):
    routes = [
        route
        for route in iter_route_contexts(application.routes)
        if isinstance(route.original_route, APIRoute)
        and not route.include_in_schema
        and route.path != application.openapi_url
    ]
    assert len(routes) > 10
    for route in routes:
        assert route.response_class.media_type != "application/json", route.path


def test_manual_lists_each_fault_code_once():
    section = API_MANUAL.read_text(encoding="utf-8").partition("\n## Fault codes\n")[2]
    documented_codes = re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE)
    assert sorted(documented_codes) == sorted(FaultCode)
