"""Testing an app against the stand-in. Run it with pytest."""

import boto3
import pytest

import bedrock_guard
from bedrock_guard.testing import mock_bedrock


class Chat:
    """The app under test."""

    def __init__(self):
        self.client = boto3.client("bedrock-runtime")
        self.history = []

    def say(self, text):
        self.history.append({"role": "user", "content": [{"text": text}]})
        reply = self.client.converse(modelId="us.amazon.nova-micro-v1:0", messages=self.history)
        self.history.append(reply["output"]["message"])
        return reply["output"]["message"]["content"][0]["text"]


@pytest.fixture
def bedrock():
    with mock_bedrock() as stand_in:
        yield stand_in


def test_the_chat_survives_a_blank_reply(bedrock):
    bedrock.reply("", "Still here.")
    chat = Chat()
    bedrock_guard.attach(chat.client)
    chat.say("Hello")
    assert chat.say("Are you there?") == "Still here."
    assert [received.error for received in bedrock.requests] == [None, None]
