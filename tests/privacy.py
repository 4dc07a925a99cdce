"""What must never reach a log line or a queue message."""

import re

PRIVATE = re.compile(
    r"""
    [\w.+-]+@[\w-]+\.[a-z]{2,}              # an e-mail address
    | whsec_\w+ | \b[sr]k_(?:live|test)_    # a secret, or the start of a key
    | buyer_ | Example\ (?:Caf|Guest)       # the simulated Stripe's names
    | pending_webhooks | related_object | api_version | "metadata"   # a payload
    """,
    re.VERBOSE,
)


def assert_private(text):
    found = PRIVATE.search(text)
    assert not found, f"{found[0]!r} leaked in: {text[:500]}"
