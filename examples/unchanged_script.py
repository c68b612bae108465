"""Plain boto3, with a blank reply in its history. It fails, unless BEDROCK_GUARD=1 is set.

This one calls Bedrock with your credentials.
"""

import boto3

reply = boto3.client("bedrock-runtime").converse(
    modelId="us.amazon.nova-micro-v1:0",
    messages=[
        {"role": "user", "content": [{"text": "Hello"}]},
        {"role": "assistant", "content": [{"text": ""}]},
        {"role": "user", "content": [{"text": "Are you there?"}]},
    ],
)
print(reply["output"]["message"]["content"][0]["text"])
