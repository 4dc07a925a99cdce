import logging
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import requests
from werkzeug import Request, Response

from billhook.local.server import serve


def port_of(url):
    return int(url.rpartition(":")[2])


def test_serves_on_loopback_without_logging(caplog):
    with caplog.at_level(logging.INFO, "werkzeug"), serve(Response("hello")) as url:
        assert url.startswith("http://127.0.0.1:")
        assert requests.get(url, timeout=5).text == "hello"
    assert caplog.records == []


def test_a_taken_port_raises_oserror():
    with (
        serve(Response()) as url,
        pytest.raises(OSError, match="in use"),
        serve(Response(), port_of(url)),
    ):
        pass


def test_the_port_is_free_again_afterwards():
    with serve(Response("first")) as url:
        requests.get(url, timeout=5)
    with serve(Response("second"), port_of(url)):
        assert requests.get(url, timeout=5).text == "second"


def test_requests_are_served_at_the_same_time():
    together = Barrier(4, timeout=10)
    app = Request.application(lambda _: Response(str(together.wait())))
    with serve(app) as url, ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: requests.get(url, timeout=15).text, range(4))
        assert sorted(answers) == ["0", "1", "2", "3"]
