"""Results as the responses of real FastAPI and Flask apps, and wherever else an app puts them."""

import copy
import json
import pickle
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated

import flask
import jinja2
import jsonschema
import msgspec
import pydantic
import pytest
from fastapi import Depends, FastAPI
from fastapi.exceptions import ResponseValidationError
from fastapi.testclient import TestClient

import billhook
from billhook import Access, Change, Order
from billhook.changes import CHANGE_TYPES
from billhook.results import Result
from billhook.testing import (
    InMemoryBilling,
    sample_change,
    sample_invoice,
    sample_order,
    sample_subscription,
)

SUBSCRIPTION, ORDER = sample_subscription(), sample_order()
BILLING = InMemoryBilling(SUBSCRIPTION, ORDER, plans={"paid": ["pro"]})
PAYING = BILLING.user(SUBSCRIPTION.user_id)
ONE_TYPE_OF_EACH = {kind: name for name, kind in CHANGE_TYPES.items()}.values()
RESULTS = [
    PAYING,
    BILLING.user("nobody"),
    BILLING.sync_checkout(ORDER.id),
    SUBSCRIPTION,
    ORDER,
    sample_invoice(),
    *(Change.parse(sample_change(name)) for name in ONE_TYPE_OF_EACH),
]
each_result = pytest.mark.parametrize("result", RESULTS, ids=lambda each: type(each).__name__)


def fastapi_client(value, **route):
    app = FastAPI()
    app.get("/", **route)(lambda: value)
    return TestClient(app)


def flask_response(value):
    app = flask.Flask(__name__)
    app.testing = True
    app.get("/")(lambda: value)
    return app.test_client().get("/")


def test_every_public_struct_is_a_result():
    public = [getattr(billhook, name) for name in billhook.__all__]
    structs = [each for each in public if isinstance(each, type(msgspec.Struct))]
    assert Access in structs
    assert [each for each in structs if not issubclass(each, Result)] == []


@each_result
def test_to_dict_is_plain_json_and_loses_nothing(result):
    fields = result.to_dict()
    assert json.loads(json.dumps(fields)) == fields
    assert tuple(fields) == result.__struct_fields__
    assert msgspec.convert(fields, type(result)) == result


def test_a_fastapi_route_shows_that_a_user_pays():
    answer = fastapi_client(PAYING).get("/").json()
    assert answer["active"] is True
    assert answer["plans"] == PAYING.plans != {}
    (subscription,) = answer["subscriptions"]
    assert subscription["items"][0]["lookup_key"] == "pro"
    assert datetime.fromisoformat(subscription["created_at"]) == SUBSCRIPTION.created_at


@each_result
def test_fastapi_sends_all_of_a_result_alone_in_a_list_or_in_a_dict(result):
    kind = type(result)
    for value, shape in [(result, kind), ([result], list[kind]), ({"a": result}, dict[str, kind])]:
        assert msgspec.json.decode(fastapi_client(value).get("/").content, type=shape) == value


@each_result
def test_a_result_is_a_response_model_that_openapi_describes(result):
    client = fastapi_client([result], response_model=list[type(result)])
    assert client.get("/").json() == [result.to_dict()]
    described = client.get("/openapi.json").json()["paths"]["/"]["get"]["responses"]["200"]
    validator = jsonschema.Draft202012Validator(described["content"]["application/json"]["schema"])
    assert validator.is_valid([result.to_dict()])
    assert not validator.is_valid([{}])


def test_a_result_is_a_return_annotation_and_a_dependency():
    app = FastAPI()

    @app.get("/")
    def route(access: Annotated[Access, Depends(lambda: PAYING)]) -> Access | None:
        return access if access.has("paid") else None

    assert TestClient(app).get("/").json() == PAYING.to_dict()


def test_an_apps_own_response_model_picks_from_a_result_or_holds_one():
    class Brief(pydantic.BaseModel):
        active: bool

    class Page(pydantic.BaseModel):
        access: Access

    assert fastapi_client(PAYING, response_model=Brief).get("/").json() == {"active": True}
    assert fastapi_client(Page(access=PAYING)).get("/").json() == {"access": PAYING.to_dict()}
    either = fastapi_client(Brief(active=False), response_model=Access | Brief)
    assert either.get("/").json() == {"active": False}
    assert Page(access=PAYING).model_dump()["access"] is PAYING


@pytest.mark.parametrize("value", [PAYING, {"access": PAYING}])
def test_an_annotation_that_does_not_name_the_result_fails_aloud(value):
    with pytest.raises((ResponseValidationError, ValueError)):
        fastapi_client(value, response_model=dict).get("/")


def test_a_request_cannot_supply_its_own_access():
    app = FastAPI()

    @app.post("/")
    def route(access: Access):
        return access.active

    assert TestClient(app).post("/", json=PAYING.to_dict()).status_code == 422


@pytest.mark.parametrize("value", [PAYING, [PAYING], {"access": PAYING}])
def test_flask_refuses_a_result_aloud(value):
    with pytest.raises(TypeError, match="Access"):
        flask_response(value)


@each_result
def test_flask_sends_to_dict(result):
    assert msgspec.json.decode(flask_response(result.to_dict()).data, type=type(result)) == result


def test_a_template_still_gets_fields_properties_and_methods():
    template = jinja2.Template(
        "{{ access.has('paid') }} {{ held.items[0].lookup_key }} {{ held['created_at'].year }} "
        "{{ access.subscriptions | selectattr('active') | map(attribute='status') | join }}"
    )
    shown = template.render(access=PAYING, held=SUBSCRIPTION)
    assert shown == f"True pro {SUBSCRIPTION.created_at.year} active"


def test_a_result_is_no_collection():
    assert not isinstance(PAYING, Iterable | Mapping)
    with pytest.raises(TypeError):
        assert "pro" in PAYING


@each_result
def test_a_result_survives_a_copy_and_a_pickle(result):
    for twin in (copy.copy(result), copy.deepcopy(result), pickle.loads(pickle.dumps(result))):
        assert twin == result
        assert bool(twin) is (result.active if isinstance(result, Access) else True)


def test_a_result_is_hashed_and_matched_by_its_fields():
    assert {PAYING: "found"}[BILLING.user(SUBSCRIPTION.user_id)] == "found"
    match ORDER:
        case {"status": _} | [*_]:
            pytest.fail("It matched as a collection.")
        case Order(status=status):
            assert status == "paid"
