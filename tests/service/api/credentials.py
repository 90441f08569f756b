"""Tokens and a certificate for the stations of these tests."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

VIEW_TOKEN, CONTROL_TOKEN = "view-0123456789abcdef", "control-0123456789abcdef"
TOKENS_TOML = f'[access]\nview_token = "{VIEW_TOKEN}"\ncontrol_token = "{CONTROL_TOKEN}"\n'
APPLICATION_URI = "urn:meltwatch:test"
TLS_TOML = 'certificate_file = "certificate.pem"\nkey_file = "key.pem"\n'


def write_certificate(directory):
    """Write a self-signed certificate and its key, and return their paths."""
    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    names = [x509.DNSName("localhost"), x509.UniformResourceIdentifier(APPLICATION_URI)]
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    pem = serialization.Encoding.PEM
    (directory / "certificate.pem").write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(pem)
    )
    (directory / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return directory / "certificate.pem", directory / "key.pem"
