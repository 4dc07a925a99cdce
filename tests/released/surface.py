"""Describes public names and commands as data, and says where a later description breaks it."""

import inspect
import re

import msgspec
from packaging.version import Version

import billhook
import billhook.testing
from billhook.changes import Cause
from tests.released.breaks import unannounced
from tests.released.recorded import LAST, recorded

POSITIONAL = ("positional_only", "positional_or_keyword")


def library():
    """The names that an app imports, and `Cause`, which it reaches through a change."""
    return names(billhook) | names(billhook.testing) | {"billhook.changes.Cause": describe(Cause)}


def unversioned_changes(recordings, version):
    """What differs from the last pinned release, additions too, unless `version` is newer."""
    if Version(version) > Version(LAST):
        return []
    return sorted(
        name
        for kind, now in recordings.items()
        for name in now.keys() | recorded(kind, LAST).keys()
        if now.get(name) != recorded(kind, LAST).get(name)
    )


def names(module):
    return {f"{module.__name__}.{name}": describe(getattr(module, name)) for name in module.__all__}


def describe(value):
    if not inspect.isclass(value):
        return {"members": {"()": _call(value)}, "bases": []}
    ours = [each for each in reversed(value.__mro__) if each.__module__.startswith("billhook")]
    members = {}
    for owner in ours:
        for name, kind in inspect.get_annotations(owner).items():
            members[name] = {"gives": _type(kind)}
        for name, member in vars(owner).items():
            if isinstance(member, property):
                members[name] = {"gives": _call(member.fget)["gives"]}
            elif inspect.isfunction(member) or isinstance(member, classmethod):
                members[name] = _call(getattr(owner, name))
    members = {name: each for name, each in members.items() if not re.match("_[a-z]", name)}
    if issubclass(value, msgspec.Struct):
        members["()"] = _call(value)
    return {"members": members, "bases": [each.__name__ for each in value.__mro__[1:-1]]}


def _call(function):
    signature = inspect.signature(function)
    takes = {
        name: {
            "kind": each.kind.name.lower(),
            "type": _type(each.annotation),
            "default": None if each.default is each.empty else _default(each.default),
        }
        for name, each in signature.parameters.items()
        if name != "self"
    }
    return {"takes": takes, "gives": _type(signature.return_annotation)}


def _type(annotation):
    """Without its modules, which are private."""
    return re.sub(r"\w+\.", "", inspect.formatannotation(annotation))


def _default(value):
    # A model's text grows with its fields.
    return type(value).__name__ if isinstance(value, msgspec.Struct) else repr(value)


def commands(app, path=()):
    """Each command, described as a function whose parameters are its flags."""
    found = {}
    for name in app:
        if not name.startswith("-"):
            found |= commands(app[name], (*path, name))
    if path and app.default_command:
        takes = {
            name: _argument(argument)
            for argument in app.assemble_argument_collection()
            if argument.parse and not argument.children
            for name in argument.names
        }
        found[" ".join(path)] = {"members": {"()": {"takes": takes, "gives": None}}, "bases": []}
    return found


def _argument(argument):
    field = argument.field_info
    return {
        "kind": field.kind.name.lower(),
        "type": " | ".join(argument.get_choices() or ["flag" if argument.is_flag() else "value"]),
        "default": None if argument.required else _default(field.default),
    }


def broken_promises(kind, now):
    """How `now` breaks the last release's manual, without an upgrade step in the changelog.

    A member that the manual never named is free to change, unless it is a model's field.
    """
    named = {"()", "__init__", "__bool__", "__getitem__", *recorded("documented", LAST)}

    def documented(members):
        is_model = "()" in members
        return {
            name: each
            for name, each in members.items()
            if name in named or (is_model and "takes" not in each)
        }

    released = recorded(kind, LAST).items()
    promised = {name: each | {"members": documented(each["members"])} for name, each in released}
    return unannounced(breaks(promised, now))


def breaks(released, now):
    """What a program written against `released` could trip over. Additions are not among it."""
    found = []
    for name, was in released.items():
        if name not in now:
            found.append(f"{name} is gone")
            continue
        found += [f"{name} is no {base}" for base in was["bases"] if base not in now[name]["bases"]]
        for member, old in was["members"].items():
            new = now[name]["members"].get(member)
            found += [f"{name} {member}: {each}" for each in _member_breaks(old, new)]
    return found


def _member_breaks(old, new):
    if new is None or old.keys() != new.keys():
        yield "gone"
        return
    if old["gives"] != new["gives"]:
        yield f"gives {new['gives']}, not {old['gives']}"
    was, now = old.get("takes", {}), new.get("takes", {})
    for name, parameter in was.items():
        if name not in now or not _takes_all_it_took(parameter, now[name]):
            yield f"{name} was {parameter}, and is {now.get(name, 'gone')}"
    for name in now.keys() - was.keys():
        if now[name]["default"] is None and not now[name]["kind"].startswith("var_"):
            yield f"{name} is new and has no default"
    if _positions(now)[: len(_positions(was))] != _positions(was):
        yield f"the order was {_positions(was)}"


def _takes_all_it_took(old, new):
    return (
        old["kind"] == new["kind"]
        and old["default"] in (None, new["default"])
        and set(re.findall(r"[\w-]+", old["type"])) <= set(re.findall(r"[\w-]+", new["type"]))
    )


def _positions(parameters):
    return [name for name, each in parameters.items() if each["kind"] in POSITIONAL]


def json_keys(value, path=""):
    """The path of every key in a JSON value, such as `.findings[].level`."""
    if isinstance(value, list):
        return {key for each in value for key in json_keys(each, f"{path}[]")}
    if isinstance(value, dict):
        below = (json_keys(each, f"{path}.{name}") for name, each in value.items())
        return {f"{path}.{name}" for name in value}.union(*below)
    return set()
