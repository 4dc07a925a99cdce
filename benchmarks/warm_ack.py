"""A warm receiver call, over the one `SendMessage` that it cannot do without."""

import time
from statistics import median

from benchmarks import workload
from benchmarks.design import webhook
from benchmarks.rig import running
from benchmarks.sizes import sized
from billhook.aws import clients

CUSTOMERS = sized(50, tiny=1)
ROUNDS = sized(10, tiny=1)


def measure() -> dict[str, float]:
    with running() as rig:
        receiver, sqs, url = (
            rig.billhook.load("receiver"),
            clients.client("sqs"),
            rig.billhook.queue_url,
        )
        requests = [webhook(rig.stripe, e) for _, e in workload.signups(rig.stripe, CUSTOMERS)]
        receiver(requests[0], None)
        [queued] = sqs.receive_message(QueueUrl=url, WaitTimeSeconds=3)["Messages"]
        calls, sends = [], []
        for _ in range(ROUNDS):
            # ministack slows down as a queue grows, which would flatter the ratio.
            sqs.purge_queue(QueueUrl=url)
            for request in requests:
                began = time.perf_counter()
                answer = receiver(request, None)
                answered = time.perf_counter()
                sqs.send_message(QueueUrl=url, MessageBody=queued["Body"])
                sends.append(time.perf_counter() - answered)
                calls.append(answered - began)
                assert "queued" in answer["body"], answer
    return {
        "warm_ack_ratio": median(calls) / median(sends),
        "warm_ack_ms": 1000 * median(calls),
        "bare_send_ms": 1000 * median(sends),
    }
