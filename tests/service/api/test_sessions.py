import asyncio
import os

import pytest

from meltwatch.service.api import sessions
from meltwatch.service.api.sessions import SESSION_LIFETIME_S, SessionStore
from meltwatch.service.config.access import AccessSettings, compute_sha256
from tests.service.api.credentials import CONTROL_TOKEN, VIEW_TOKEN


@pytest.fixture
def open_store(tmp_path):
    def open_store(control_token=CONTROL_TOKEN):
        access = AccessSettings(view_token=VIEW_TOKEN, control_token=control_token)
        return SessionStore(access, tmp_path / "sessions")

    return open_store


def create_cookie(store, role):
    return asyncio.run(store.create_session(role))


def test_limit_evicts_the_oldest_session_of_the_same_role(open_store, monkeypatch, tmp_path):
    monkeypatch.setattr(sessions, "MAX_SESSIONS_PER_ROLE", 2)
    store = open_store()
    cookies = [create_cookie(store, role) for role in ("control", "view", "view", "view")]
    assert [bool(store.find_session(cookie)) for cookie in cookies] == [True, False, True, True]
    assert len(list(tmp_path.glob("sessions/*/*"))) == 3


def test_changing_a_token_revokes_only_its_sessions(open_store):
    control_cookie, view_cookie = (
        create_cookie(open_store(), role) for role in ("control", "view")
    )
    store = open_store(control_token=CONTROL_TOKEN + "-new")
    assert store.find_session(control_cookie) is None
    assert store.find_session(view_cookie).role == "view"


def test_session_expires(open_store):
    cookie = create_cookie(open_store(), "view")
    session = open_store().find_session(cookie)
    os.utime(session.path, (0, session.created_at - SESSION_LIFETIME_S))
    assert open_store().find_session(cookie) is None


def test_neither_a_file_name_nor_a_token_digest_is_a_cookie(open_store):
    store = open_store()
    session = store.find_session(create_cookie(store, "control"))
    assert store.find_session(session.path.name) is None
    assert store.find_session(compute_sha256(CONTROL_TOKEN)) is None


def test_sign_in_and_sign_out_work_without_a_writable_directory(open_store, tmp_path):
    (tmp_path / "sessions").touch()
    store = open_store()
    cookie = create_cookie(store, "control")
    asyncio.run(store.revoke_session(store.find_session(cookie)))
    assert store.find_session(cookie) is None
