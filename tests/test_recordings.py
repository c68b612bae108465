"""Real traffic: what live Bedrock accepted, and what it rejected."""

import pytest
from botocore.exceptions import ClientError

import bedrock_guard

from .support import needs_current_botocore, on_wire, recordings, rules_in, send

pytestmark = needs_current_botocore


def test_accepted_requests_go_out_byte_for_byte(bedrock, client):
    accepted, changed = recordings("accepted"), []
    for recording in accepted:
        reports = []
        bedrock_guard.uninstall()
        send(client, recording["request"], recording["operation"])
        bedrock_guard.install(on_repair=reports.append)
        send(client, recording["request"], recording["operation"])
        unguarded, guarded = bedrock.requests[-2:]
        if reports or guarded.body != unguarded.body:
            changed.append(rules_in(reports))
    assert len(bedrock.requests) == 2 * len(accepted)
    assert set().union(*changed) == {"empty-tool-result", "leading-assistant"}
    assert all(changed) and len(changed) <= 5


def test_rejected_requests_are_repaired_or_left_alone(bedrock, client, reports):
    repaired = 0
    for recording in recordings("rejected"):
        request, error = recording["request"], recording["error"]
        bedrock.requests.clear()
        if "text block must be included" in error:
            assert bedrock.judge(request["modelId"], on_wire(request)).message == error
            send(client, request, recording["operation"])
            repaired += 1
        else:
            bedrock.fail(error)
            with pytest.raises(ClientError):
                send(client, request, recording["operation"])
        assert len(bedrock.requests) == 1
    assert repaired >= 10
