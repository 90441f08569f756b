"""Authentication, encryption and resource limits of the OPC UA server."""

from typing import Any

from asyncua import ua
from asyncua.common.connection import TransportLimits
from asyncua.crypto.permission_rules import SimpleRoleRuleset, User, UserRole
from asyncua.server.server import Server
from asyncua.ua.object_ids import ObjectIds
from cryptography import x509

from meltwatch.core.errors import InputError
from meltwatch.service.config.access import AccessSettings
from meltwatch.service.config.settings import PlcSettings

MAX_SUBSCRIPTIONS = 64
MAX_MESSAGE_BYTES = 2**20
ENCRYPTED_POLICIES = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]
CONTROL_REQUEST_TYPES = {
    ua.NodeId(ObjectIds.WriteRequest_Encoding_DefaultBinary),
    ua.NodeId(ObjectIds.CallRequest_Encoding_DefaultBinary),
}


class TokenUserManager:
    """Accepts a token as the password of any user name. No user has asyncua's Admin role."""

    def __init__(self, access: AccessSettings) -> None:
        self._access = access
        self._rules = SimpleRoleRuleset()

    def get_user(
        self, iserver: object, username: str | None, password: str | None, certificate: bytes | None
    ) -> User | None:
        role = self._access.get_role(password or "")
        return User(UserRole.User, role) if role else None

    def check_validity(self, user: User, request: ua.NodeId, body: Any, /) -> bool:
        is_allowed = user.name == "control" or request not in CONTROL_REQUEST_TYPES
        return is_allowed and self._rules.check_validity(user, request, body)


async def configure_security(server: Server, plc: PlcSettings, access: AccessSettings) -> None:
    user_manager = TokenUserManager(access)
    server.iserver.set_user_manager(user_manager)
    server.iserver.max_subscriptions = MAX_SUBSCRIPTIONS
    server.limits = TransportLimits(max_chunk_count=128, max_message_size=MAX_MESSAGE_BYTES)
    server.set_identity_tokens(
        [ua.UserNameIdentityToken if access.has_tokens else ua.AnonymousIdentityToken]
    )
    if not (plc.certificate_file and plc.key_file):
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity], user_manager)
        return
    server.set_security_policy(ENCRYPTED_POLICIES, user_manager)
    try:
        await server.load_certificate(plc.certificate_file)
        await server.load_private_key(plc.key_file)
        certificate = server.iserver.certificate
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        # Clients refuse a server whose application URI differs from that in its certificate.
        uris = names.get_values_for_type(x509.UniformResourceIdentifier)
        await server.set_application_uri(uris[0])
    except (OSError, ValueError, TypeError, IndexError, x509.ExtensionNotFound) as error:
        raise InputError(
            f"{plc.certificate_file} and {plc.key_file} cannot be used for OPC UA ({error}). Give "
            "a certificate that names a URI, and its RSA key with no password, as .pem or .der."
        ) from error
