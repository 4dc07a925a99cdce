"""Comparing this command's version of billhook with a stack's."""

import re

from billhook import __version__
from billhook.errors import BillhookError


def require_same_release(deployed: str) -> None:
    """Refuse a stack of another release, whose rows a command could misread or write back cut."""
    if _numbers(deployed)[:2] != _numbers(__version__)[:2]:
        raise BillhookError(" ".join(mismatch(deployed)))


def mismatch(deployed: str) -> tuple[str, str]:
    """Say how a stack's version differs from this one, and what to do about it."""
    detail = f"This command is {__version__}, but the stack is {deployed}."
    if _numbers(deployed) > _numbers(__version__):
        return detail, f"Install billhook {deployed}, and do not deploy with this version."
    return detail, "Deploy the stack with this version. CHANGELOG.md says what the upgrade needs."


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
