"""API Gateway's part: an HTTP request becomes a payload 2.0 event for the receiver."""

import base64
from collections.abc import Callable
from typing import Any
from wsgiref.types import WSGIApplication

from werkzeug import Request, Response


def gateway(receiver: Callable[[dict[str, Any]], dict[str, Any]]) -> WSGIApplication:
    @Request.application
    def app(request: Request) -> Response:
        answer = receiver(
            {
                "version": "2.0",
                "rawPath": request.path,
                "headers": {name.lower(): value for name, value in request.headers},
                "requestContext": {
                    "http": {"method": request.method, "sourceIp": request.remote_addr}
                },
                "body": base64.b64encode(request.get_data()).decode(),
                "isBase64Encoded": True,
            }
        )
        return Response(answer["body"], answer["statusCode"], answer["headers"])

    return app
