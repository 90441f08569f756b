"""Browser sessions, kept on the server so that signing out revokes the cookie."""

import asyncio
import hmac
import logging
import os
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from meltwatch.service.config.access import AccessSettings, Role

SESSION_LIFETIME_S = 365 * 24 * 3600
"""Long enough that a display at the line stays signed in."""
MAX_SESSIONS_PER_ROLE = 1000
SESSIONS_DIRECTORY = "sessions"

logger = logging.getLogger(__name__)


@dataclass
class Session:
    role: Role
    path: Path
    created_at: float
    revoked: asyncio.Event = field(default_factory=asyncio.Event)


class SessionStore:
    """An allowlist, with one empty file per session in `directory`/ROLE.

    A file's name is the HMAC of the cookie under the token. It reveals neither, and matches no
    cookie once the token has changed. Revoking deletes the file, which works on a full disk.
    """

    def __init__(self, access: AccessSettings, directory: Path) -> None:
        self._directory = directory
        self._tokens = {
            role: token.get_secret_value().encode()
            for role, token in access.get_tokens().items()
            if token
        }
        self._sessions = {role: _load_sessions(directory, role) for role in self._tokens}

    def find_session(self, cookie: str) -> Session | None:
        """Return the session of `cookie`, unless it is unknown, revoked or expired."""
        for role, sessions in self._sessions.items():
            session = sessions.get(self._hash_cookie(cookie, role))
            if session and time.time() - session.created_at < SESSION_LIFETIME_S:
                return session
        return None

    async def create_session(self, role: Role) -> str:
        """Return a new cookie. Past MAX_SESSIONS_PER_ROLE, revoke the oldest session."""
        cookie, sessions = secrets.token_urlsafe(32), self._sessions[role]
        path = self._directory / role / self._hash_cookie(cookie, role)
        try:
            await asyncio.to_thread(_create_file, path)
        except OSError as error:
            logger.error("Cannot store a session, so it will end at the next restart: %s", error)
        sessions[path.name] = Session(role, path, time.time())
        while len(sessions) > MAX_SESSIONS_PER_ROLE:
            await self.revoke_session(next(iter(sessions.values())))
        return cookie

    async def revoke_session(self, session: Session) -> None:
        self._sessions[session.role].pop(session.path.name, None)
        session.revoked.set()
        try:
            await asyncio.to_thread(_delete_file, session.path)
        except OSError as error:
            logger.error(
                "A revoked session will be valid after a restart; delete its file: %s", error
            )

    def _hash_cookie(self, cookie: str, role: Role) -> str:
        return hmac.new(self._tokens[role], cookie.encode(errors="replace"), "sha256").hexdigest()


def _load_sessions(directory: Path, role: Role) -> dict[str, Session]:
    """Return the sessions of `role` by file name, oldest first."""
    files = sorted((path.stat().st_mtime, path) for path in (directory / role).glob("*"))
    return {path.name: Session(role, path, created_at) for created_at, path in files}


def _create_file(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


def _delete_file(path: Path) -> None:
    """Sync the directory too, so that a power cut cannot restore the file."""
    with suppress(FileNotFoundError):
        path.unlink()
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
