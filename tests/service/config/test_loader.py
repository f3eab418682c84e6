"""Loading the settings from flags, variables and files."""

import os

import pytest

from unbait.service.config.loader import load_settings
from unbait.service.config.settings import Settings, reveal_secret
from unbait.service.errors import UserError

LOGIN = 'kafka_username = "u"\nkafka_password = "hush"\n'
MAPPING = '[[mapping]]\ntopics = {}\nrule = [{{event = "impression", set.item = "{}"}}]\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads a TOML file with `content`, under `variables` and `flags`."""
    for name in [name for name in os.environ if name.startswith("UNBAIT_")]:
        monkeypatch.delenv(name)

    def load_sources(content="", variables=(), encoding="utf-8", **flags):
        (path := tmp_path / "unbait.toml").write_text(content, encoding)
        for name, value in dict(variables).items():
            monkeypatch.setenv(name, value)
        return load_settings({"config": str(path), **flags})

    return load_sources


def test_precedence_is_flag_variable_secret_file_config_file(load, tmp_path):
    for name in ("port", "topic", "api_key"):
        (tmp_path / name).write_text("2\n")
    variables = {"UNBAIT_PORT": "3", "UNBAIT_TOPIC": "3", "UNBAIT_SECRETS_DIR": str(tmp_path)}
    settings = load('port = 1\ntopic = "1"\napi_key = "1"\ngroup = "1"', variables, port="4")
    assert (settings.port, settings.topic, reveal_secret(settings.api_key), settings.group) == (
        4,
        "3",
        "2",
        "1",
    )


def test_secret_file_holds_one_key_a_line(load, tmp_path):
    (tmp_path / "admin_keys").write_bytes(b"a\r\nb,c\n")
    assert list(map(reveal_secret, load(secrets_dir=str(tmp_path)).admin_keys)) == ["a", "b", "c"]


def test_missing_secrets_directory_is_an_error(load, tmp_path):
    with pytest.raises(UserError, match="missing is not a directory"):
        load(secrets_dir=str(tmp_path / "missing"))


def test_variables_are_parsed_like_flags(load):
    variables = {
        "UNBAIT_CLICK_TYPES": "a, b",
        "UNBAIT_WINDOW_KEYS": "1e6",
        "UNBAIT_API_KEY": "null",
        "UNBAIT_TOPIC": "",
        "UNBAIT_PORT": "tcp://10.0.0.1:80",
    }
    expected = Settings(click_types=("a", "b"), window_keys=10**6, api_key="null")
    assert load(variables=variables) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_config_file_saved_on_windows_is_read(load, encoding):
    assert load('click_types = ["a", "b"]\r\n', encoding=encoding).click_types == ("a", "b")


def test_config_file_copied_from_a_web_page_is_read(load):
    settings = load(
        '```toml\nlog_level\xa0=\xa0"INFO"\nkafka_mechanism = "scram-sha-256"\nprefix = "a\xa0b"\n'
        '[[mapping]]\ntopics = ["t"]\n[[mapping.rule]]\nevent = "impression"\nset.item = "sku"\n'
        "when = \"kind\xa0==\xa0'page\xa0view'\"\n```\n"
    )
    assert (settings.log_level, settings.kafka_mechanism, settings.prefix) == (
        "info",
        "SCRAM-SHA-256",
        "a\xa0b",
    )
    assert settings.get_mapping("t").map_record('{"kind":"page\xa0view","sku":1}'.encode())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("prot = 1", "did you mean `port`"),
        ("port = 70000", "`port` in .*unbait.toml: .* 65535, not 70000"),
        ("port = true", "should be a number"),
        ("holdout = nan", "`holdout`"),
        ('api_key = ["hush"]', "`api_key`"),
        ('kafka = "broker:abc"', "must be HOST:PORT"),
        ('kafka = "kafka://u:hush@broker:9092"', "must be HOST:PORT"),
        ("port =", "not valid TOML"),
        ('kafka_password = "hush"', "kafka_username and kafka_password must be set together"),
        (LOGIN + 'kafka_protocol = "SSL"', "a kafka_protocol with SASL"),
        ('kafka_ca_file = "a"\nkafka_protocol = "PLAINTEXT"', "certificates unused"),
        ('kafka_key_file = "a"', "requires kafka_cert_file"),
        (MAPPING.format(["a", "a"], "sku"), "the topic a twice"),
        (MAPPING.format(["unbait-events"], "sku"), "need other names"),
        (MAPPING.format(["a"], "sku["), r"`sku\[` is not JMESPath.*rule\[0\]"),
    ],
)
def test_invalid_config_file_error_names_the_cause(load, content, cause):
    with pytest.raises(UserError, match=cause) as error:
        load(content)
    assert "hush" not in str(error.value)


def test_error_names_the_variable_or_flag(load):
    with pytest.raises(UserError, match=r"^UNBAIT_MAX_FEEDS: .*, not '0'"):
        load(variables={"UNBAIT_MAX_FEEDS": "0"})
    with pytest.raises(UserError, match=r"^--max-feeds: .*, not 'x'"):
        load(max_feeds="x")
