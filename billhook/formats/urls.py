"""Which URLs may be sent something private."""

import ipaddress

# The parser of the client that sends, since Python's own can see another host.
from urllib3.util import parse_url


def is_loopback_url(url: str) -> bool:
    """Return whether a URL is of HTTP or HTTPS on this machine."""
    scheme, host = _scheme_and_host(url)
    try:
        is_loopback = ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        is_loopback = host == "localhost"
    return is_loopback and scheme in ("http", "https")


def is_safe_for_a_key(url: str) -> bool:
    """Return whether what is sent to a URL is encrypted, or stays on this machine."""
    scheme, host = _scheme_and_host(url)
    return (scheme == "https" and bool(host)) or is_loopback_url(url)


def _scheme_and_host(url: str) -> tuple[str | None, str]:
    try:
        parts = parse_url(url)
    except ValueError:
        return None, ""
    # With a name before an @, parsers disagree on the host.
    return parts.scheme, "" if parts.auth else parts.host or ""
