"""A broker as a company runs it: TLS, logins, rights, quotas and a policy for topics."""

import base64
import json
import os
import secrets
import subprocess
import time
from glob import glob
from pathlib import Path

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from stream_app.local.kafka import KafkaServer
from stream_app.local.ports import LOOPBACK, free_port
from stream_app.local.programs import java, kafka_command
from tests.broker.helpers import done
from tests.harness import eventually

PASSWORD = "sesame-" + secrets.token_hex(8)
_USERS = ("admin", "rater", "asker", "learn", "serve", "operator", "importer")
_LOGIN = "org.apache.kafka.common.security"


def token(user="admin", seconds=60):
    """An unsigned JWT, which Kafka's default validator takes."""
    claims = {"sub": user, "iat": time.time() - 600, "exp": time.time() + seconds}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims))
    return b".".join(part.rstrip(b"=") for part in parts).decode() + "."


def short_lived_token():
    """In the form that MSK's signer gives."""
    return token(seconds=2), 1000 * (time.time() + 2)


class GuardedKafka(KafkaServer):
    """Its PLAINTEXT port, the user `admin` and the holder of its own certificate may do anything."""

    def __init__(self, directory):
        super().__init__(directory, listeners={"SASL_SSL": free_port(), "SSL": free_port()})
        self.authority, self.certificate = _make_certificates(directory)
        users = " ".join(f'user_{user}="{PASSWORD}"' for user in _USERS)
        sasl = "listener.name.sasl_ssl"
        self.config = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:admin;User:CN=broker",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.certificate,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
            f"{sasl}.plain.sasl.jaas.config": f"{_LOGIN}.plain.PlainLoginModule required {users};",
            f"{sasl}.scram-sha-512.sasl.jaas.config": f"{_LOGIN}.scram.ScramLoginModule required;",
            f"{sasl}.oauthbearer.sasl.jaas.config": (
                f'{_LOGIN}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="us";'
            ),
            # With this, the broker drops a connection whose token has expired.
            "connections.max.reauth.ms": 3_600_000,
            "log.cleaner.backoff.ms": 100,
        }

    def prepare(self):
        sources = Path(__file__).parent.glob("*.java")
        jars = os.pathsep.join(glob(f"{kafka_command('')[-2]}.jar"))
        compiler = [java(), "-XX:TieredStopAtLevel=1", "-m", "jdk.compiler/com.sun.tools.javac.Main"]
        subprocess.run([*compiler, "-proc:none", "-cp", jars, "-d", self.directory, *sources], check=True)
        super().prepare()  # The tool that formats the folder would not find the policy.
        self.config["create.topic.policy.class.name"] = "RefuseSegments"
        return self._with_our_classes(super().prepare())

    def run_java(self, main_class, *arguments):
        command = self._with_our_classes(kafka_command(main_class, "-XX:TieredStopAtLevel=1"))
        run = subprocess.run([*command, *arguments], capture_output=True, text=True)
        assert not run.returncode, run.stderr

    def _with_our_classes(self, command):
        command[command.index("-cp") + 1] += f"{os.pathsep}{self.directory}"
        return command

    def over_tls(self, protocol="SASL_SSL"):
        return {"kafka": f"{LOOPBACK}:{self.listeners[protocol]}", "kafka_ca_file": self.authority}

    def login(self, user):
        return self.over_tls() | {"kafka_username": user, "kafka_password": PASSWORD}

    def allow(self, user, rights):
        """Each right is an operation, TOPIC or GROUP, and a name, which may end in a star."""
        bindings = [
            AclBinding(
                ResourceType[kind],
                name.removesuffix("*"),
                ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL,
                f"User:{user}",
                "*",
                AclOperation[operation.upper().replace("CONFIGS", "_CONFIGS")],
                AclPermissionType.ALLOW,
            )
            for operation, kind, name in rights
        ]
        admin = AdminClient({"bootstrap.servers": self.address})
        done(admin.create_acls(bindings))
        # The broker hears of them a moment after the controller has stored them.
        eventually(lambda: admin.describe_acls(_matching(bindings[-1])).result())


def _matching(binding):
    return AclBindingFilter(
        binding.restype,
        binding.name,
        binding.resource_pattern_type,
        binding.principal,
        binding.host,
        binding.operation,
        binding.permission_type,
    )


def _make_certificates(directory):
    """The way that most guides do it."""
    (directory / "names").write_text(f"subjectAltName=IP:{LOOPBACK}")
    for command in (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=authority -keyout ca.key -out ca.pem",
        "req -newkey rsa:2048 -nodes -subj /CN=broker -keyout broker.key -out broker.csr",
        "x509 -req -in broker.csr -CA ca.pem -CAkey ca.key -CAcreateserial -extfile names -out broker.crt",
    ):
        subprocess.run(["openssl", *command.split()], cwd=directory, check=True, capture_output=True)
    both = directory / "broker.pem"
    both.write_text((directory / "broker.key").read_text() + (directory / "broker.crt").read_text())
    return directory / "ca.pem", both
