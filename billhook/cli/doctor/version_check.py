"""The check that this command and the stack are the same version of billhook."""

from collections.abc import Iterator

from billhook import __version__
from billhook.cli.doctor.findings import Finding
from billhook.cli.target import Target
from billhook.cli.versions import mismatch


def check_version(target: Target) -> Iterator[Finding]:
    """Only the last number can differ here, since no command works on another release's stack."""
    if target.is_local:
        return
    if target.deployment.version == __version__:
        yield Finding("version", "ok", f"This command and the stack are both {__version__}.")
    else:
        yield Finding("version", "warning", *mismatch(target.deployment.version))
