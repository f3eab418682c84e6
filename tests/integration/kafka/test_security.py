"""TLS, SASL and ACLs, on a real broker with one listener for each security configuration."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from tests.support.certificates import CertificateAuthority
from tests.support.daemon import run_unbait, to_cli_flags
from tests.support.events import encode_events, make_counts
from tests.support.ports import reserve_port
from tests.support.servers import KafkaBroker
from tests.support.waiting import wait_until
from unbait.service.config.settings import Settings
from unbait.service.errors import UserError
from unbait.service.runtime.factories import build_kafka_connection_options, open_kafka_log
from unbait.stream.log.interface import LogUnavailable

PASSWORD, KEY_PASSWORD, WRONG_PASSWORD = "right-sasl-secret", "right-key-secret", "wrong-sasl-secret"
LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL", "CLEAR": "SASL_PLAINTEXT"}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("secure-kafka")


@pytest.fixture(scope="module")
def authority(directory):
    return CertificateAuthority(directory)


@pytest.fixture(scope="module")
def listener_settings(directory, authority, require_program):
    """Starts the broker, and yields unbait's settings for each security configuration."""
    require_program("java")
    (directory / "keystore.pem").write_text(
        "".join(file.read_text() for file in authority.issue_certificate("broker"))
    )
    scram = [f"--add-scram SCRAM-SHA-{bits}=[name=unbait,password={PASSWORD}]" for bits in (256, 512)]
    broker = KafkaBroker(directory, FORMAT_OPTIONS=" ".join(scram))
    addresses = {name: f"127.0.0.1:{reserve_port()}" for name in LISTENERS} | {"PLAINTEXT": broker.address}
    controller = f"CONTROLLER://127.0.0.1:{broker.environment['CONTROLLER_PORT']}"
    plain_jaas = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_unbait="{PASSWORD}"'
    plain_jaas += f' user_limited="{PASSWORD}";'
    broker.properties = [
        f"listeners={controller}," + ",".join(f"{name}://{address}" for name, address in addresses.items()),
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,"
        + ",".join(f"{name}:{protocol}" for name, protocol in LISTENERS.items()),
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users=User:ANONYMOUS;User:unbait;User:CN=client",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={directory / 'keystore.pem'}",
        "ssl.truststore.type=PEM",
        f"ssl.truststore.location={authority.certificate_file}",
        "listener.name.mutual.ssl.client.auth=required",
        "listener.name.login.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.clear.sasl.enabled.mechanisms=PLAIN",
        *(f"listener.name.{name}.plain.sasl.jaas.config={plain_jaas}" for name in ("login", "clear")),
        *(
            f"listener.name.login.scram-sha-{bits}.sasl.jaas.config="
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            for bits in (256, 512)
        ),
    ]
    trust = {"kafka_ca_file": str(authority.certificate_file)}
    login = {"kafka_username": "unbait", "kafka_password": PASSWORD}
    with broker:
        yield {
            "open": {"kafka": broker.address},
            "tls": {"kafka": addresses["TLS"], **trust},
            "mutual": {
                "kafka": addresses["MUTUAL"],
                **trust,
                **issue_client_certificate(authority, "client"),
            },
            "plain": {"kafka": addresses["LOGIN"], **trust, **login},
            "scram256": {"kafka": addresses["LOGIN"], **trust, **login, "kafka_mechanism": "SCRAM-SHA-256"},
            "scram512": {"kafka": addresses["LOGIN"], **trust, **login, "kafka_mechanism": "SCRAM-SHA-512"},
            "clear": {"kafka": addresses["CLEAR"], **login, "kafka_protocol": "SASL_PLAINTEXT"},
        }


def issue_client_certificate(authority, name):
    certificate, key = map(str, authority.issue_certificate(name, KEY_PASSWORD))
    return {"kafka_cert_file": certificate, "kafka_key_file": key, "kafka_key_password": KEY_PASSWORD}


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
@pytest.mark.parametrize("listener", ["tls", "mutual", "plain", "scram256", "scram512", "clear"])
def test_writes_and_reads_through_each_listener(listener_settings, listener, client):
    name, records = f"{listener}-{client}", encode_events([make_counts("a", 2, 1)])
    with closing(
        open_kafka_log(Settings(**listener_settings[listener], topic=name, group=name, kafka_client=client))
    ) as log:
        wait_until(lambda: log.append(records), ignored_errors=LogUnavailable)
        [batch] = wait_until(lambda: log.read({}, 0.2), ignored_errors=LogUnavailable)
    assert [value for *_, value in batch.records] == records


def test_each_misconfiguration_is_diagnosed(listener_settings, directory):
    untrusted_authority = CertificateAuthority(directory, "untrusted")
    no_credentials = dict.fromkeys(("kafka_cert_file", "kafka_key_file", "kafka_username", "kafka_password"))
    cases = [
        (listener_settings["plain"] | {"kafka_password": WRONG_PASSWORD}, "refused the login"),
        (listener_settings["scram512"] | {"kafka_password": WRONG_PASSWORD}, "refused the login"),
        (
            listener_settings["clear"] | {"kafka_mechanism": "SCRAM-SHA-256"},
            "does not support the SASL mechanism SCRAM-SHA-256",
        ),
        (listener_settings["plain"] | no_credentials, "needs kafka_username"),
        (
            listener_settings["tls"] | {"kafka_ca_file": str(untrusted_authority.certificate_file)},
            "not trusted",
        ),
        (
            listener_settings["tls"]
            | {"kafka": listener_settings["tls"]["kafka"].replace("127.0.0.1", "localhost")},
            "mismatch",
        ),
        (listener_settings["mutual"] | no_credentials, "refused the client certificate"),
        (
            listener_settings["mutual"] | issue_client_certificate(untrusted_authority, "unknown"),
            "refused the client certificate",
        ),
        (listener_settings["tls"] | {"kafka_ca_file": None}, "requires TLS"),
        (listener_settings["open"] | {"kafka_protocol": "SSL"}, "listener uses SSL"),
        ({"kafka": f"127.0.0.1:{reserve_port()}"}, "does not respond"),
    ]

    def get_error_message(case):
        with closing(open_kafka_log(Settings(**case[0]))) as log, pytest.raises(LogUnavailable) as error:
            log.get_end_offsets()
        return str(error.value)

    with ThreadPoolExecutor(4) as pool:
        messages = list(pool.map(get_error_message, cases))
    assert [text for text, (_, expected) in zip(messages, cases, strict=True) if expected not in text] == []
    assert not any("-secret" in text for text in messages)


def test_invalid_certificate_files_are_rejected_before_connecting(authority):
    valid_settings = issue_client_certificate(authority, "files")
    for settings, expected in [
        ({"kafka_ca_file": "absent.pem"}, "kafka_ca_file: cannot read absent.pem"),
        ({"kafka_ca_file": __file__}, "kafka_ca_file must hold certificates"),
        (valid_settings | {"kafka_key_password": WRONG_PASSWORD}, "kafka_key_password"),
        (valid_settings | {"kafka_key_password": None}, "kafka_key_password"),
    ]:
        with pytest.raises(UserError, match=expected):
            build_kafka_connection_options(Settings(kafka="127.0.0.1:1", **settings))


def collect_public_output(daemon):
    pages = (daemon.http.get(path).text for path in ("/status", "/metrics", "/readyz"))
    return "".join(pages) + daemon.read_output()


def test_daemon_counts_and_publishes_without_leaking_secrets(listener_settings, authority, start_daemon):
    daemon = start_daemon(
        **listener_settings["scram512"], **issue_client_certificate(authority, "daemon"), log_level="debug"
    )
    daemon.send_events(make_counts("a", 120, 18))
    assert daemon.get_item("a")["clicks"] == 18
    with closing(
        open_kafka_log(Settings(**listener_settings["open"], topic="unbait-rankings", group=""))
    ) as published:
        wait_until(lambda: sum(published.get_end_offsets().values()))
    assert "-secret" not in collect_public_output(daemon)


def test_daemon_reports_authentication_failure(listener_settings, start_daemon):
    daemon = start_daemon(
        **listener_settings["plain"] | {"kafka_password": WRONG_PASSWORD}, log_level="debug"
    )
    assert "refused the login" in daemon.http.get("/readyz").json()["message"]
    wait_until(lambda: "refused the login" in daemon.read_output())
    assert "-secret" not in collect_public_output(daemon)


def test_daemon_and_doctor_need_only_the_documented_acls(listener_settings, start_daemon):
    names = {"topic": "limited-events", "ranking_topic": "limited-rankings", "group": "limited-group"}
    grants = [
        ("TOPIC", names["topic"], "READ"),
        ("TOPIC", names["topic"], "WRITE"),
        ("TOPIC", names["ranking_topic"], "WRITE"),
        ("GROUP", names["group"], "READ"),
    ]
    with KafkaAdminClient(bootstrap_servers=listener_settings["open"]["kafka"]) as admin:
        admin.create_topics({names["topic"]: {}, names["ranking_topic"]: {}}, wait_for_metadata=True)
        allow = ACLPermissionType.ALLOW
        admin.create_acls(
            [
                ACL(
                    "User:limited",
                    "*",
                    ACLOperation[operation],
                    allow,
                    ResourcePattern(ResourceType[kind], name),
                )
                for kind, name, operation in grants
            ]
        )
    settings = listener_settings["clear"] | names | {"kafka_username": "limited", "kafka_client": "confluent"}
    daemon = start_daemon(**settings)
    daemon.send_events(make_counts("a", 120, 18))
    with closing(
        open_kafka_log(Settings(**listener_settings["open"], topic=names["ranking_topic"], group=""))
    ) as published:
        wait_until(lambda: sum(published.get_end_offsets().values()))
    result = run_unbait(
        "doctor", *to_cli_flags(port=daemon.port, **settings), cwd=daemon.directory, timeout=120
    )
    assert "Read 1 records of limited-events" in result.stdout
    assert "Authorization" not in daemon.read_output()
