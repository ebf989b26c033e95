"""Certificates and NATS credentials files, made as `openssl` and `nsc` would make them."""

import base64
import json
import os
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import nkeys
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

UNLIMITED = dict.fromkeys(("subs", "data", "payload"), -1)


def write_certificate(folder, name):
    """A self-signed one for 127.0.0.1. Returns its path and its key's."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    day, address = timedelta(days=1), x509.IPAddress(ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    paths = folder / f"{name}.pem", folder / f"{name}.key"
    paths[0].write_bytes(certificate.public_bytes(pem))
    paths[1].write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return tuple(map(str, paths))


def _key(prefix):
    return nkeys.from_seed(nkeys.encode_seed(os.urandom(32), prefix))


def _jwt(issuer, subject, claims):
    def text(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    head = {"typ": "JWT", "alg": "ed25519-nkey"}
    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "iat": 1}
    body["nats"] = claims | {"version": 2}
    signed = ".".join(text(json.dumps(part).encode()) for part in (head, body))
    return f"{signed}.{text(issuer.sign(signed.encode()))}"


class Authority:
    """A NATS operator with one account. `config` makes a server trust it."""

    def __init__(self):
        operator, system = _key(nkeys.PREFIX_BYTE_OPERATOR), _key(nkeys.PREFIX_BYTE_ACCOUNT)
        self._account = _key(nkeys.PREFIX_BYTE_ACCOUNT)
        storage = dict.fromkeys(("conn", "mem_storage", "disk_storage", "streams", "consumer"), -1)
        accounts = {
            key.public_key.decode(): _jwt(operator, key, {"type": "account", "limits": limits})
            for key, limits in ((system, UNLIMITED), (self._account, UNLIMITED | storage))
        }
        self.config = (
            f"operator: {_jwt(operator, operator, {'type': 'operator'})}\n"
            f"system_account: {system.public_key.decode()}\n"
            f"resolver: MEMORY\nresolver_preload: {json.dumps(accounts)}\n"
        )

    def write_credentials(self, path, rights):
        user = _key(nkeys.PREFIX_BYTE_USER)
        allowed = {"pub": {"allow": rights["publish"]}, "sub": {"allow": rights["subscribe"]}}
        token = _jwt(self._account, user, {"type": "user"} | UNLIMITED | allowed)
        path.write_text(
            f"-----BEGIN NATS USER JWT-----\n{token}\n------END NATS USER JWT------\n\n"
            f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n"
            "------END USER NKEY SEED------\n"
        )
        return str(path)
