"""Access to secured brokers: the TLS context, and topics that diagnose TLS and SASL failures."""

import socket
import ssl
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kafka.errors import KafkaTimeoutError, UnknownTopicOrPartitionError

from unbait.stream.log.interface import LogUnavailable

from .topic import KafkaTopic, TopicMetadata

_TLS_ALERT_PREFIX = b"\x15\x03"


class MissingTopic(LogUnavailable):
    """The brokers are reachable, but the topic does not exist."""


class DiagnosingTopic(KafkaTopic):
    """Explains connection failures, because the client reports a failed handshake or login as a timeout."""

    def get_metadata(self) -> TopicMetadata:
        try:
            return super().get_metadata()
        except LogUnavailable as error:
            cause, prefix = error.__cause__, f"Kafka at {self.connection['bootstrap_servers']}"
            if isinstance(cause, UnknownTopicOrPartitionError):
                raise MissingTopic(f"{prefix} has no topic {self.name}") from cause
            if isinstance(cause, KafkaTimeoutError) and "bootstrap" in str(cause):
                raise LogUnavailable(f"{prefix} {_diagnose_connection(self.connection)}") from cause
            raise


class ExternalTopic(DiagnosingTopic):
    """A topic that another application owns, and that unbait therefore never creates."""

    def __init__(self, name: str, connection: Mapping[str, Any]) -> None:
        super().__init__(name, connection)
        self._may_create = False


def create_tls_context(connection: Mapping[str, Any]) -> ssl.SSLContext:
    """Build a TLS client context from the `ssl_*` options of `connection`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca_file := connection.get("ssl_cafile"):
        context.load_verify_locations(ca_file)
    else:
        context.load_default_certs()
    if certificate := connection.get("ssl_certfile"):  # With a password of None, OpenSSL would prompt.
        context.load_cert_chain(
            certificate, connection.get("ssl_keyfile"), connection.get("ssl_password", "")
        )
    return context


def _diagnose_connection(connection: Mapping[str, Any]) -> str:
    """Probe the first broker that accepts a TCP connection, and describe the step that fails."""
    last_error = None
    for server in connection["bootstrap_servers"].split(","):
        host, _, port = server.rpartition(":") if ":" in server else (server, "", "9092")
        try:
            with socket.create_connection((host.strip("[]"), int(port)), timeout=1) as broker_socket:
                return _probe_broker(broker_socket, host.strip("[]"), connection)
        except (OSError, ValueError) as error:
            last_error = error
    return f"does not respond ({last_error}): check that it runs, and the `kafka` setting"


def _probe_broker(broker_socket: socket.socket, host: str, connection: Mapping[str, Any]) -> str:
    protocol, mechanism = connection["security_protocol"], connection.get("sasl_mechanism", "")
    try:
        with (
            create_tls_context(connection).wrap_socket(broker_socket, server_hostname=host)
            if "SSL" in protocol
            else broker_socket as stream
        ):
            reply = _send_probe_request(stream, mechanism.encode())
    except ssl.SSLCertVerificationError as error:
        return f"is not trusted ({error.verify_message}): check kafka_ca_file and the host name"
    except (ssl.SSLError, ConnectionError) as error:
        if "ALERT" in (reason := getattr(error, "reason", None) or ""):
            return f"refused the client certificate ({reason}): check kafka_cert_file and kafka_key_file"
        reply = b""
    if reply.startswith(_TLS_ALERT_PREFIX):
        return "requires TLS: set kafka_ca_file, or kafka_protocol to SSL or SASL_SSL"
    if not reply:
        return f"closed the connection: check that its listener uses {protocol} (kafka_protocol)"
    if not mechanism:
        return "returned no metadata: it is starting, or needs kafka_username and kafka_password"
    if int.from_bytes(reply[8:10]):  # The response's error code.
        return f"does not support the SASL mechanism {mechanism}: check kafka_mechanism and kafka_protocol"
    return "refused the login, or is still starting: check kafka_username and kafka_password"


def _send_probe_request(broker_socket: socket.socket, mechanism: bytes) -> bytes:
    """Send SaslHandshake, or ApiVersions if `mechanism` is empty. Returns the first 10 response bytes."""
    handshake = struct.pack(">hhihh", 17, 1, 1, 0, len(mechanism)) + mechanism
    request = handshake if mechanism else struct.pack(">hhih", 18, 0, 1, 0)
    with suppress(ssl.SSLEOFError, ConnectionError):  # The broker may have sent an alert and disconnected.
        broker_socket.sendall(len(request).to_bytes(4) + request)
    with broker_socket.makefile("rb") as reply:
        return reply.read(10)
