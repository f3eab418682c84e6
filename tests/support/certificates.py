"""A temporary certificate authority that issues TLS certificates for tests."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
)


class CertificateAuthority:
    def __init__(self, directory, name="authority"):
        self._directory, self._name, self._key = directory, name, ec.generate_private_key(ec.SECP256R1())
        self.certificate_file = self._sign_certificate(
            name, self._key, x509.BasicConstraints(ca=True, path_length=None)
        )

    def issue_certificate(self, name, password=None):
        """Return the paths of a new certificate for 127.0.0.1 and of its key, encrypted with `password`."""
        key, key_file = ec.generate_private_key(ec.SECP256R1()), self._directory / f"{name}.key"
        encryption = BestAvailableEncryption(password.encode()) if password else NoEncryption()
        key_file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption))
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        return self._sign_certificate(name, key, names), key_file

    def _sign_certificate(self, name, key, extension):
        subject, issuer = (
            x509.Name.from_rfc4514_string(f"CN={common_name}") for common_name in (name, self._name)
        )
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        certificate = builder.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())
        (path := self._directory / f"{name}.pem").write_bytes(certificate.public_bytes(Encoding.PEM))
        return path
