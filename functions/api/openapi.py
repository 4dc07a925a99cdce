"""The OpenAPI document of the calls that are served."""

from collections.abc import Sequence
from typing import Any

import msgspec

from billhook import __version__
from billhook.functions.api.failures import STATUSES, STRIPE_STATUSES, UNAVAILABLE, Failure
from billhook.functions.api.operations import Operation, StripeObject, StripeSession

Json = dict[str, Any]

SIGNATURE = {
    "type": "apiKey",
    "in": "header",
    "name": "Authorization",
    "description": "AWS Signature Version 4, for the service execute-api.",
    "x-amazon-apigateway-authtype": "awsSigv4",
}


def document(operations: Sequence[Operation]) -> Json:
    (failure, *answers), models = msgspec.json.schema_components(
        [Failure, *(each.answer for each in operations)], ref_template="#/components/schemas/{name}"
    )
    for name, model in models.items():
        if name in (StripeObject.__name__, StripeSession.__name__):
            model["additionalProperties"] = True
        elif name == Failure.__name__:
            # Generators take a field with a default for one that is always sent.
            for field in model["properties"].values():
                field.pop("default", None)
        elif "properties" in model:
            model["required"] = list(model["properties"])
    return {
        "openapi": "3.1.0",
        "info": {"title": "billhook", "version": __version__},
        "security": [{"iam": []}],
        "paths": {
            each.call.path: {"post": _post(each, answer, failure)}
            for each, answer in zip(operations, answers, strict=True)
        },
        "components": {"schemas": models, "securitySchemes": {"iam": SIGNATURE}},
    }


def _post(operation: Operation, answer: Json, failure: Json) -> Json:
    name = operation.request.__name__
    request = msgspec.json.schema(operation.request)["$defs"][name]
    request["additionalProperties"] = operation.passes_on
    statuses = sorted({*STATUSES.values(), *STRIPE_STATUSES, UNAVAILABLE})
    return {
        "operationId": name,
        "summary": operation.description.partition("\n")[0],
        "description": operation.description,
        "requestBody": {"required": True, **_content(request)},
        "responses": {
            "200": {"description": "What the Python call returns.", **_content(answer)},
            **{str(each): {"description": "It failed.", **_content(failure)} for each in statuses},
        },
    }


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
