"""Disputes. As in a sandbox, the words `winning_evidence` and `losing_evidence` decide one."""

from billhook.simulator.account.records import Impossible
from billhook.simulator.api.call import Call
from billhook.simulator.api.form import Form
from billhook.simulator.api.writes import Writes
from billhook.simulator.events import Json

writes = Writes("dispute")

_VERDICTS = {"winning_evidence": "won", "losing_evidence": "lost"}


@writes.on("POST /v1/disputes/<id>", "DisputeUpdate")
def update(call: Call, form: Form, id: str) -> str:
    dispute, evidence = call.get("dispute", id), form.nested("evidence")
    edits = form.edits(dispute)
    if evidence.given:
        _check_open(dispute)
        edits["evidence"] = dispute["evidence"] | evidence.given
        edits["evidence_details"] = dispute["evidence_details"] | {"has_evidence": True}
    call.live.edit(dispute, edits, "charge.dispute")
    submits = form["submit"] or (evidence.given and form["submit"] is None)
    if submits and dispute["status"].endswith("needs_response"):
        is_inquiry = dispute["status"].startswith("warning_")
        call.live.update_dispute(id, dispute["status"].replace("needs_response", "under_review"))
        if verdict := _VERDICTS.get(dispute["evidence"].get("uncategorized_text")):
            call.live.update_dispute(
                id, "warning_closed" if is_inquiry and verdict == "won" else verdict
            )
    return id


@writes.on("POST /v1/disputes/<id>/close", "DisputeClose")
def close(call: Call, form: Form, id: str) -> str:
    _check_open(call.get("dispute", id))
    return call.live.update_dispute(id, "lost")


def _check_open(dispute: Json) -> None:
    if not dispute["status"].endswith("needs_response"):
        raise Impossible(f"This dispute is {dispute['status']}, and takes no response.")
