"""An app's question about access, over the one `GetItem` that it cannot do without."""

import time
from statistics import median

import boto3

from benchmarks import workload
from benchmarks.design import deliver
from benchmarks.pollers import consuming
from benchmarks.rig import running
from benchmarks.sizes import sized
from billhook import Billing

ROUNDS = sized(2000, tiny=3)
USER, PLAN = "user_0", "pro"


def measure() -> dict[str, float]:
    with running() as rig:
        with consuming([rig.billhook]):
            receiver = rig.billhook.load("receiver")
            for _, event in workload.signups(rig.stripe, 1):
                deliver(receiver, rig.stripe, event)
        table, session = rig.deployment.state_table, boto3.Session()
        billing, dynamodb = Billing(table, session=session), session.client("dynamodb")
        key = {"pk": {"S": f"user#-#{USER}"}, "sk": {"S": "-"}}
        questions, gets = [], []
        for _ in range(ROUNDS):
            began = time.perf_counter()
            has_plan = billing.user(USER).has(PLAN)
            answered = time.perf_counter()
            found = dynamodb.get_item(TableName=table, Key=key, ConsistentRead=True)
            gets.append(time.perf_counter() - answered)
            questions.append(answered - began)
            assert has_plan
            assert found["Item"]["active"] == {"BOOL": True}
    return {
        "access_read_ratio": median(questions) / median(gets),
        "access_read_ms": 1000 * median(questions),
        "bare_get_item_ms": 1000 * median(gets),
    }
