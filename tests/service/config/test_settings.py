"""The settings model, and its documentation."""

import re
from copy import replace

import pytest

from tests.support.servers import REPOSITORY_ROOT
from unbait.service.config.settings import Settings, format_default, reveal_secret

SECRETS = {
    "redis": "redis://:hush@host",
    "kafka_password": "hush",
    "kafka_key_password": "hush",
    "api_key": "hush",
    **dict.fromkeys(("read_keys", "write_keys", "admin_keys"), ("hush", "hush,2")),
}


def test_docs_list_every_setting_with_its_default_and_description():
    expected = []
    for name, field in Settings.model_fields.items():
        default = f"`{format_default(name).replace(',', ', ')}`".replace("``", "none")
        expected.append(f"| `{name}` | {default} | {field.description} |")
    assert (
        re.findall(r"^\| `.*", (REPOSITORY_ROOT / "docs/settings.md").read_text(), re.MULTILINE) == expected
    )


def test_secrets_are_masked_in_text_and_json():
    settings = Settings(kafka_username="u", **SECRETS)
    assert "hush" not in f"{settings} {settings!r} {dict(settings)} {settings.model_dump_json()}"
    assert reveal_secret(settings.kafka_password) == "hush"


def test_settings_reach_a_worker_unchanged():
    mapping = {"topics": ["shop"], "rule": [{"event": "impression", "set": {"item": "sku"}}]}
    settings = Settings(kafka_username="u", mapping=[mapping], retention_days="inf", **SECRETS)
    assert Settings.decode_with_secrets(settings.encode_with_secrets()) == settings


def test_replace_validates_the_changes():
    assert reveal_secret(replace(Settings(), redis="redis://host").redis) == "redis://host"
    with pytest.raises(ValueError, match="port"):
        replace(Settings(), port=-1)


def test_constructor_ignores_the_environment(monkeypatch):
    monkeypatch.setenv("UNBAIT_PORT", "1")
    assert Settings().port == 8080


def test_password_implies_tls_unless_the_protocol_is_explicit():
    settings = Settings(kafka_username="u", kafka_password="hush")
    assert settings.security_protocol == "SASL_SSL"
    assert replace(settings, kafka_protocol="SASL_PLAINTEXT").security_protocol == "SASL_PLAINTEXT"
