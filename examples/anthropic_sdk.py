"""The same repairs for the Anthropic SDK, which does not go through botocore.

It needs `pip install "anthropic[bedrock]"`. Unlike a guarded boto3 client, this remembers nothing,
aliases no tool names, and does not answer a rejection that arrives inside a stream.
"""

from anthropic import AnthropicBedrock

import bedrock_guard
from bedrock_guard.testing import mock_bedrock

MAX_RESENDS = 5


def guard(request, call_next):
    """Send the request as it is. After a 400, repair it and send it again."""
    response = call_next(request)
    for _ in range(MAX_RESENDS):
        if response.status_code != 400:
            break
        error = response.http_response.read().decode(errors="replace")
        repaired, repairs = bedrock_guard.repair({"body": request.json}, error=error)
        if repaired["body"] is request.json:
            break
        print(*(repair.rule for repair in repairs))
        request = request.copy(body=repaired["body"])
        response = call_next(request)
    return response


with mock_bedrock(server=True) as bedrock:
    client = AnthropicBedrock(base_url=bedrock.endpoint_url, middleware=[guard])
    interrupted_call = {"type": "tool_use", "id": "toolu_1", "name": "search", "input": {}}
    reply = client.messages.create(
        model="us.anthropic.claude-sonnet-4-6",
        max_tokens=100,
        messages=[
            {"role": "user", "content": "Find my order."},
            {"role": "assistant", "content": [interrupted_call]},
            {"role": "user", "content": "Never mind."},
            {"role": "assistant", "content": "In that case,"},
        ],
    )
    print(reply.content[0].text)
