"""`python -m benchmarks.commands [export] [link]`: CPU time and peak memory by number of rows.

The real command runs in a process of its own, against a stand-in that makes up each answer.
"""

import json
import os
import subprocess
import sys
import threading
from contextlib import chdir
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import parse_qs, urlsplit

import msgspec

from benchmarks.sizes import sized
from billhook.formats.deployment import Deployment
from billhook.formats.schema import FORMAT
from billhook.local import dev_file
from billhook.models import Item, Subscription
from billhook.store.attributes import to_item

SIZES = sized((1, 10_000, 100_000), tiny=(2,))
"""One row gives the cost of starting."""
SCAN_PAGE = 1500
"""About DynamoDB's megabyte."""
UNPACED = """
import sys, billhook.cli.target, billhook.cli.app
billhook.cli.target.STRIPE_REQUESTS_PER_SECOND = 1e9
sys.exit(billhook.cli.app.run(sys.argv[1:]))
"""
COMMANDS = {"export": ["export", "subscriptions"], "link": ["link", "users.csv", "--yes"]}


class StandIn(ThreadingHTTPServer):
    """DynamoDB, Secrets Manager and Stripe for an account of `size` customers."""

    def __init__(self, size: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.size = size
        self.writes = 0

    def aws(self, operation: str, request: dict[str, Any]) -> object:
        if operation != "Scan":
            return {"SecretString": "sk_test_standin", "Responses": {}}
        start = int(request.get("ExclusiveStartKey", {"pk": {"S": "0"}})["pk"]["S"])
        end = min(start + SCAN_PAGE, self.size)
        more = {"LastEvaluatedKey": {"pk": {"S": str(end)}}} if end < self.size else {}
        return {"Items": [_subscription(number) for number in range(start, end)], **more}

    def stripe(self, url: str) -> object:
        _, _, path, query, _ = urlsplit(url)
        if path != "/v1/customers":
            return {"id": path.rpartition("/")[2]}
        start = int(parse_qs(query).get("starting_after", ["cus_0"])[0].removeprefix("cus_"))
        end = min(start + 100, self.size)
        data = [{"id": f"cus_{number + 1}"} for number in range(start, end)]
        return {"data": data, "has_more": end < self.size}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    server: StandIn

    def do_GET(self) -> None:
        self._answer(self.server.stripe(self.path))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if target := self.headers["X-Amz-Target"]:
            self._answer(self.server.aws(target.rpartition(".")[2], json.loads(body)))
        else:
            self.server.writes += 1
            self.do_GET()

    def _answer(self, value: object) -> None:
        body = msgspec.json.encode(value)
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _subscription(number: int) -> dict[str, Any]:
    now = datetime.now(UTC)
    item = Item(
        price_id="price_1",
        product_id="prod_1",
        quantity=1,
        current_period_end=now,
        unit_amount=900,
        currency="usd",
        interval="month",
    )
    row = Subscription(
        id=f"sub_{number}",
        customer_id=f"cus_{number}",
        user_id=f"u_{number}",
        status="active",
        items=(item,),
        created_at=now,
        version=1,
        synced_at=now,
    )
    return to_item({**msgspec.to_builtins(row), "pk": f"subscription#-#{row.id}", "format": FORMAT})


def measure(command: str, size: int) -> dict[str, float]:
    with StandIn(size) as server, TemporaryDirectory() as folder, chdir(folder):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        required = [each.name for each in msgspec.structs.fields(Deployment) if each.required]
        fields = {name: name for name in required}
        fields |= {"mode": "test", "stripe_api": url, "user_id_key": "user_id"}
        dev = dev_file.Dev(aws_endpoint_url=url, deployment=msgspec.convert(fields, Deployment))
        with Path("users.csv").open("w") as users:
            users.writelines(f"cus_{number + 1},u_{number}\n" for number in range(size))
        with dev_file.announcing(dev), Path("out").open("w+") as out:
            words = [sys.executable, "-c", UNPACED, *COMMANDS[command], "--env", "local"]
            with subprocess.Popen(words, stdout=out, env={"NO_PROXY": "*"}) as process:
                _, status, usage = os.wait4(process.pid, 0)
            out.seek(0)
            done = server.writes if command == "link" else sum(1 for _ in out) - 1
        server.shutdown()
    if status or done != size:
        raise RuntimeError(f"{command} ended with status {status} after {done} of {size} rows.")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1), "peak_mb": round(peak, 1)}


if __name__ == "__main__":
    for name in sys.argv[1:] or COMMANDS:
        for rows in SIZES:
            print(json.dumps({"command": name, "rows": rows, **measure(name, rows)}), flush=True)
