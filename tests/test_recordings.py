"""Real traffic: what live Bedrock accepted, and what it rejected."""

from collections import Counter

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


def test_rejected_requests_are_repaired_or_left_alone(bedrock, client):
    rules, left = Counter(), set()
    for recording in recordings("rejected"):
        request, error = recording["request"], recording["error"]
        reports = []
        bedrock_guard.uninstall()
        bedrock_guard.install(rules={"refused-upload": "on-rejection"}, on_repair=reports.append)
        bedrock.requests.clear()
        bedrock._failures.clear()
        if not (refusal := bedrock.judge(request["modelId"], on_wire(request))):
            bedrock.fail(error, times=4)
        try:
            send(client, request, recording["operation"])
        except ClientError:
            assert not reports
            left.add(error.removeprefix("The model returned the following errors: ")[:14])
        else:
            assert refusal.message == error
            rules.update(rules_in(reports))
    assert rules.keys() == {
        "document-without-text",
        "unsupported-media",
        "refused-attachment",
        "result-image",
    }
    assert rules["document-without-text"] >= 10
    # An unknown model, rules that are off, and the output's schema.
    assert left == {
        "The provided m",
        "Input is too l",
        "tools.0.custom",
        "output_config.",
    }
