"""Counts repairs by rule, as you would for a metric."""

from collections import Counter

import boto3

import bedrock_guard
from bedrock_guard.testing import mock_bedrock

counts = Counter()
bedrock_guard.install(on_repair=lambda report: counts.update(each.rule for each in report.repairs))

with mock_bedrock():
    client = boto3.client("bedrock-runtime")
    for _ in range(3):
        client.converse(
            modelId="us.anthropic.claude-sonnet-4-6",
            messages=[{"role": "user", "content": [{"text": " "}, {"text": "hi"}]}],
            inferenceConfig={"temperature": 0.2, "topP": 0.9},
        )
print(dict(counts))
