from datetime import UTC, datetime

import pytest

from billhook.errors import InvalidSetting
from billhook.formats.settings import (
    ConsumerSettings,
    ReceiverSettings,
    from_environment,
    to_environment,
)

RECEIVER = ReceiverSettings(
    deployment="d",
    mode="live",
    signing_secret_id="s",
    queue_url="q",
    allowed_ips=("192.0.2.1", "2001:db8::/32"),
    keep_payloads=True,
    payment_intents=True,
)
CONSUMER = ConsumerSettings(
    deployment="d",
    mode="test",
    api_key_secret_id="k",
    state_table="s",
    log_table="l",
    reads_per_second=2.5,
    queue_url="q",
    dlq_url="dlq",
    bulk_queue_url="bulk",
    forward_events=("charge.refunded",),
    announce_from=datetime(2027, 1, 1, tzinfo=UTC),
    entitlements=True,
    lifetime_prices=("price_1", "Pro, for life", '[old] "deal"', "永久"),
)


@pytest.mark.parametrize("settings", [RECEIVER, CONSUMER])
def test_settings_survive_the_environment(settings):
    assert from_environment(type(settings), to_environment(settings)) == settings


@pytest.mark.parametrize("typed", ["ltd,for life", " ltd , for life, ", '["ltd", "for life"]'])
def test_a_list_is_read_however_it_was_typed(typed):
    environment = to_environment(CONSUMER) | {"BILLHOOK_LIFETIME_PRICES": typed}
    assert from_environment(ConsumerSettings, environment).lifetime_prices == ("ltd", "for life")


@pytest.mark.parametrize(
    ("settings", "variable", "value", "named"),
    [
        (RECEIVER, "BILLHOOK_QUEUE_URL", " ", "BILLHOOK_QUEUE_URL is not set"),
        (RECEIVER, "BILLHOOK_MODE", "prod", "BILLHOOK_MODE"),
        (RECEIVER, "BILLHOOK_ALLOWED_IPS", "192.0.2", "allowed_ips"),
        (CONSUMER, "BILLHOOK_READS_PER_SECOND", "0", "BILLHOOK_READS_PER_SECOND"),
        (CONSUMER, "BILLHOOK_ANNOUNCE_FROM", "2027-01-01T00:00:00", "timezone"),
        (CONSUMER, "BILLHOOK_LIFETIME_PRICES", "[ltd]", "BILLHOOK_LIFETIME_PRICES"),
    ],
)
def test_a_bad_setting_names_itself(settings, variable, value, named):
    with pytest.raises(InvalidSetting, match=named):
        from_environment(type(settings), to_environment(settings) | {variable: value})
