"""Signing in exchanges a token for a session cookie."""

import re
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from meltwatch.service.api.access_control import (
    SIGN_IN_PATH,
    find_session,
    get_cookie_name,
    get_request_role,
)
from meltwatch.service.api.dashboard.routes import render_page
from meltwatch.service.api.dependencies import Services
from meltwatch.service.api.sessions import SESSION_LIFETIME_S

LOCAL_URL = re.compile(r"/([\w.-]+/?)*+(\?.*)?")
"""A path and a query. A browser would take `//name` or `/\\name` for another host."""

router = APIRouter(tags=["station"])


type AccessResponse = dict[Literal["tokens", "control"], bool]


@router.get(SIGN_IN_PATH, include_in_schema=False, response_class=HTMLResponse)
async def get_sign_in_page(request: Request, services: Services) -> Response:
    if not services.station.settings.access.has_tokens:
        return _redirect_to_next_page(request)
    return render_page("sign-in", error_message=None)


@router.post(SIGN_IN_PATH, include_in_schema=False, response_class=HTMLResponse)
async def sign_in(
    request: Request, services: Services, token: Annotated[str, Form()] = ""
) -> Response:
    access, redirect = services.station.settings.access, _redirect_to_next_page(request)
    if not access.has_tokens:
        return redirect
    role = access.get_role(token.strip())
    if role is None:
        page = render_page("sign-in", error_message="That is not one of this station's tokens.")
        page.status_code = 401
        return page
    if previous_session := find_session(request):
        await services.sessions.revoke_session(previous_session)
    cookie = await services.sessions.create_session(role)
    # Behind a proxy that terminates TLS, only the Origin header has the browser's scheme.
    is_https = request.headers.get("origin", request.url.scheme).startswith("https")
    redirect.set_cookie(
        get_cookie_name(request), cookie, SESSION_LIFETIME_S, secure=is_https, httponly=True
    )
    return redirect


@router.post("/sign-out", include_in_schema=False, response_class=RedirectResponse)
async def sign_out(request: Request, services: Services) -> Response:
    if session := find_session(request):
        await services.sessions.revoke_session(session)
    redirect = RedirectResponse(SIGN_IN_PATH, 303)
    redirect.delete_cookie(get_cookie_name(request))
    return redirect


@router.get("/api/access")
async def get_access(request: Request, services: Services) -> AccessResponse:
    """Whether the station has tokens, and whether this client has the control role."""
    access = services.station.settings.access
    has_control = get_request_role(request, access) == "control"
    return {"tokens": access.has_tokens, "control": has_control}


def _redirect_to_next_page(request: Request) -> RedirectResponse:
    """Redirect to the query parameter `next` if it is a page of this station, and else to Live."""
    url = request.query_params.get("next", "")
    return RedirectResponse(url if LOCAL_URL.fullmatch(url) else "/", 303)
