"""Quick reads give what botocore's own parser would, from a server on loopback."""

import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest
from botocore.exceptions import ClientError

from billhook.aws.clients import TIMEOUTS, with_quick_reads
from billhook.store.attributes import to_item

ITEM = to_item({"pk": "日本\n", "n": -1.5, "none": None, "list": [True, {"inner": []}], "map": {}})
KEY = {"pk": ITEM["pk"]}
PAGE = {"Items": [ITEM], "Count": 1, "LastEvaluatedKey": KEY}
READS = {
    "get_item": ({"TableName": "state", "Key": KEY}, {"Item": ITEM}),
    "query": ({"TableName": "state"}, PAGE),
    "scan": ({"TableName": "state"}, PAGE),
    "batch_get_item": (
        {"RequestItems": {"state": {"Keys": [KEY]}}},
        {"Responses": {"state": [ITEM]}, "UnprocessedKeys": {"state": {"Keys": [KEY]}}},
    ),
}


@pytest.fixture
def dynamodb():
    """Makes a client that gets these answers in turn: a status, a body and how much of it comes."""
    answers = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status, answer, length = answers.pop(0)
            body = json.dumps(answer, ensure_ascii=False).encode()
            self.send_response(status)
            self.send_header("x-amz-crc32", zlib.crc32(body))
            self.end_headers()
            self.wfile.write(body[:length])

        def log_message(self, *_):
            pass

    def make(*own):
        answers.extend(own)
        url = f"http://127.0.0.1:{server.server_port}"
        return boto3.client("dynamodb", endpoint_url=url, config=TIMEOUTS)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield make
        server.shutdown()


@pytest.mark.parametrize("operation", READS)
def test_a_quick_read_gives_what_a_plain_one_does(dynamodb, operation):
    request, answer = READS[operation]
    for wrap in (with_quick_reads, lambda plain: plain):
        found = getattr(wrap(dynamodb((200, answer, None))), operation)(**request)
        assert found.pop("ResponseMetadata")["HTTPStatusCode"] == 200
        assert found == answer


def test_an_answer_that_is_cut_short_is_asked_for_again(dynamodb):
    request, answer = READS["get_item"]
    client = with_quick_reads(dynamodb((200, answer, 20), (200, answer, None)))
    assert client.get_item(**request)["Item"] == ITEM


def test_an_error_keeps_its_code(dynamodb):
    client = with_quick_reads(dynamodb((400, {"__type": "ResourceNotFoundException"}, None)))
    with pytest.raises(ClientError, match="ResourceNotFoundException"):
        client.get_item(**READS["get_item"][0])
