"""The little of SSM that the functions and an app read."""

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any


class Ssm:
    exceptions = SimpleNamespace(ParameterNotFound=KeyError)

    def __init__(self, parameters: Callable[[], Mapping[str, str]]) -> None:
        self._parameters = parameters

    def get_parameter(self, **request: str) -> dict[str, Any]:
        return {"Parameter": {"Value": self._parameters()[request["Name"]]}}
