"""API Gateway's part: an HTTP request becomes a payload 2.0 event for a function."""

import base64
from collections.abc import Callable
from typing import Any
from wsgiref.types import WSGIApplication

from werkzeug import Request, Response

from billhook.formats.urls import is_loopback_url


def gateway(function: Callable[[dict[str, Any]], dict[str, Any]]) -> WSGIApplication:
    @Request.application
    def app(request: Request) -> Response:
        answer = function(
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


def closed_to_web_pages(app: WSGIApplication) -> WSGIApplication:
    """Stands in for IAM: a page in a browser on this machine can reach loopback too."""

    @Request.application
    def guard(request: Request) -> Any:
        # A browser names the page's origin in each POST, and a rebound domain in Host.
        if "Origin" in request.headers or not is_loopback_url(f"http://{request.host}"):
            return Response('{"message":"Forbidden"}', 403, content_type="application/json")
        return app

    return guard
