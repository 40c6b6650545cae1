"""Certificates and passwords for servers that also listen with TLS."""

import secrets

import trustme
from cryptography.hazmat.primitives import serialization

from stream_app.local.ports import LOOPBACK, free_port


class Credentials:
    def __init__(self, directory, names=()):
        self.kafka_password, self.redis_password = secrets.token_hex(12), secrets.token_hex(12)
        self.wrong_password = secrets.token_hex(12)
        self.kafka_port, self.redis_port = free_port(), free_port()

        authority = trustme.CA()
        server = authority.issue_cert(LOOPBACK, *names)
        # Kafka reads a key only as PKCS #8.
        key = serialization.load_pem_private_key(server.private_key_pem.bytes(), None).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        self.authority_file, self._server_file = directory / "authority.pem", directory / "server.pem"
        self.authority_file.write_bytes(authority.cert_pem.bytes())
        self._server_file.write_bytes(key + server.cert_chain_pems[0].bytes())

    def kafka_config(self):
        login = "org.apache.kafka.common.security.plain.PlainLoginModule"
        return {
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{login} required user_shop="{self.kafka_password}";'
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._server_file,
        }

    def redis_config(self):
        return {
            "requirepass": self.redis_password,
            "tls-port": self.redis_port,
            "tls-cert-file": self._server_file,
            "tls-key-file": self._server_file,
            "tls-auth-clients": "no",
        }

    def tls_settings(
        self,
        *,
        kafka_password=None,
        redis_password=None,
        trusting=True,
        kafka_host=LOOPBACK,
        redis_host=LOOPBACK,
    ):
        redis = f"rediss://:{redis_password or self.redis_password}@{redis_host}:{self.redis_port}/0"
        return {
            "kafka": f"{kafka_host}:{self.kafka_port}",
            "kafka_username": "shop",
            "kafka_password": kafka_password or self.kafka_password,
            "kafka_ca_file": self.authority_file if trusting else None,
            "redis": f"{redis}?ssl_ca_certs={self.authority_file}" if trusting else redis,
        }

    def assert_absent_from(self, text):
        for password in (self.kafka_password, self.redis_password, self.wrong_password):
            assert password not in text, f"a password is in: {text}"
