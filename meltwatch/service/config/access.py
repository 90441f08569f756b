"""The `[access]` section of station.toml: tokens, roles and TLS files."""

import hashlib
import ipaddress
import re
from hmac import compare_digest
from pathlib import Path
from typing import Literal, Self

from pydantic import SecretStr, field_validator, model_validator

from meltwatch.core.schema import StrictModel

type Role = Literal["view", "control"]

_TOKEN_REMEDY = "make one with `openssl rand -hex 24`"
_PLACEHOLDER_PREFIX = "replace-with"


class TlsSettings(StrictModel):
    """The base of each section whose server encrypts once it has a certificate and a key."""

    certificate_file: Path | None = None
    key_file: Path | None = None

    @model_validator(mode="after")
    def _check_file_pair(self) -> Self:
        if (self.certificate_file is None) != (self.key_file is None):
            raise ValueError("give both certificate_file and key_file")
        return self


class AccessSettings(TlsSettings):
    view_token: SecretStr | None = None
    control_token: SecretStr | None = None

    @field_validator("view_token", "control_token")
    @classmethod
    def _check_token_strength(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        if not re.fullmatch("[!-~]{16,200}", token.get_secret_value()):
            raise ValueError(
                f"a token has 16 to 200 ASCII characters and no space; {_TOKEN_REMEDY}"
            )
        if token.get_secret_value().lower().startswith(_PLACEHOLDER_PREFIX):
            raise ValueError(f"the token is a placeholder from the manual; {_TOKEN_REMEDY}")
        return token

    @model_validator(mode="after")
    def _check_token_pair(self) -> Self:
        if (self.view_token is None) != (self.control_token is None):
            raise ValueError("give both view_token and control_token")
        if self.view_token and self.view_token == self.control_token:
            raise ValueError("view_token and control_token must differ")
        return self

    @property
    def has_tokens(self) -> bool:
        return self.control_token is not None

    def get_tokens(self) -> dict[Role, SecretStr | None]:
        return {"control": self.control_token, "view": self.view_token}

    def get_role(self, token: str) -> Role | None:
        """Return the role that `token` grants. With no tokens configured, that is `control`."""
        digest = compute_sha256(token)  # Digests have one length, so timing reveals nothing.
        for role, expected in self.get_tokens().items():
            if not expected or compare_digest(digest, compute_sha256(expected.get_secret_value())):
                return role
        return None

    def check_bind_host(self, setting_name: str, host: str) -> None:
        """Raise ValueError if `host` is reachable from other machines and no tokens are set."""
        if not (self.has_tokens or is_loopback(host)):
            raise ValueError(
                f"{setting_name} is {host!r}, which other machines can reach, so "
                f"access.view_token and access.control_token must be set; {_TOKEN_REMEDY}"
            )


def compute_sha256(text: str) -> str:
    """Return the hexadecimal digest of `text`, which may contain lone surrogates."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
