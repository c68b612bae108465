"""What a fault costs over many turns and workers, in sends, caches and reasoning."""

import boto3
import pytest
from botocore import UNSIGNED
from botocore.config import Config

import bedrock_guard

from . import fleet
from .anthropic_notation import each_format, in_either_format
from .cases.notation import CLAUDE, CP, PLAIN, SONNET_5, A, R, U, empty, req, res, use
from .support import Connection, blocks_in, errors_of, needs_current_botocore, new_client, on_wire
from .test_neighbours import NO_CACHING
from .test_odd_input import lines_run
from .test_replies import client_reading

pytestmark = needs_current_botocore


@pytest.mark.parametrize("edited", [0, 4, 8])
def test_four_workers_settle_after_an_edit(edited, bedrock):
    sends, _, thoughts = fleet.after_an_edit(bedrock, 4, edited)
    assert sum(sends) <= 40 + 4 * bool(edited)
    assert sends[8:] == [1] * 12
    assert thoughts >= 16


def test_so_do_more_workers_than_a_call_has_resends(bedrock):
    sends, _, thoughts = fleet.after_an_edit(bedrock, 16, turns=60)
    assert sends[-12:] == [1] * 12 and thoughts > 25


def test_an_edit_before_the_last_thought_costs_only_that(bedrock):
    assert fleet.after_an_edit(bedrock, 1, edited=8, turns=1).thoughts == 4


def test_a_passing_error_costs_one_send(bedrock):
    assert fleet.after_a_passing_error(bedrock, 4) == ([2] + [1] * 19, 0, 24)


@each_format
def test_one_corrupt_signature_among_ten_costs_only_that_thought(format, bedrock, client, reports):
    rounds = ([U("q"), A(R("stale" if n == 4 else f"s{n}"), "a")] for n in range(10))
    request = req(*(message for each in rounds for message in each), U("q"))
    in_either_format(client, format, {"modelId": CLAUDE, **request})
    assert bedrock.requests[-1].body.count(b"hmm") == 9


def test_a_client_for_each_call_learns_that_caching_is_refused(bedrock, clock):
    assert sum(fleet.a_client_for_each_call(bedrock, 1).sends) == 21


def keeps_its_cache_point(bedrock, first, second):
    request = {"modelId": CLAUDE, **req(U("q", CP))}
    bedrock.fail(NO_CACHING, code="AccessDeniedException", status=403)
    for client in (first, first, second):
        client.converse(**request)
    assert errors_of(bedrock) == [True, False, False, False]
    return bedrock.last == on_wire(request)


def test_a_403_is_remembered_for_those_credentials_only(bedrock, reports):
    assert keeps_its_cache_point(bedrock, new_client(), boto3.Session().client("bedrock-runtime"))


@pytest.mark.parametrize(
    "config", [{"signature_version": UNSIGNED}, {"auth_scheme_preference": "httpBearerAuth"}, {}]
)
def test_without_credentials_it_is_for_one_client(config, bedrock, reports, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "dummy")
    session = boto3.Session()
    clients = [session.client("bedrock-runtime", config=Config(**config)) for _ in range(2)]
    if "signature_version" in config:
        monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
    assert keeps_its_cache_point(bedrock, *clients)


@pytest.mark.parametrize("varies", ["in the middle", "at the end", "in length"])
def test_a_clean_call_after_256_conversations_that_look_alike(varies, bedrock, client, reports):
    def conversation(number, signature):
        more = [A("a"), U("q")] * (number if varies == "in length" else 20)
        words = {"in the middle": "q", "at the end": "q", "in length": "q", varies: f"q{number}"}
        last = A(R(signature, words["at the end"]), "a")
        return [U("hi"), A("a"), U(words["in the middle"]), *more, last, U("q")]

    def work():
        history, quiet = conversation(300, "signed"), client_reading(*map(Connection, [b"{}"] * 2))
        quiet.converse(modelId=CLAUDE, messages=history)
        return lines_run(lambda: quiet.converse(modelId=CLAUDE, messages=history))

    with_no_memory = work()
    for number in range(256):
        client.converse(modelId=CLAUDE, messages=conversation(number, "stale"))
    assert work() < 1.5 * with_no_memory
    bedrock.requests.clear()
    client.converse(modelId=CLAUDE, messages=conversation(7, "stale"))
    assert errors_of(bedrock) == [False]


def test_switching_on_under_drop_block_loses_no_thought(bedrock):
    assert fleet.switched_on_under_drop_block(bedrock, 4) == ([1] * 20, 0, 24)


def dropping(*messages):
    return req(*messages, extra={"thinking": fleet.DROP_BLOCK})


ACCEPTED_BY_SOME = [
    dropping(A("Hello"), U("q")),
    dropping(U("q", " ")),
    dropping(U("q"), A(use("a")), U(empty("a"))),
]


@pytest.mark.parametrize("request_", ACCEPTED_BY_SOME)
def test_under_drop_block_three_rules_wait_for_a_rejection(request_, bedrock, client, reports):
    bedrock.define_model(SONNET_5, rejects=["takes-whitespace"])
    client.converse(modelId=SONNET_5, **request_)
    assert errors_of(bedrock) == [False] and bedrock.last == request_
    assert bedrock_guard.repair(request_).request is request_
    client.converse(modelId=PLAIN, **request_)
    assert errors_of(bedrock) == [True, False]
    rules = dict.fromkeys(("leading-assistant", "blank-text", "empty-tool-result"), "always")
    assert bedrock_guard.repair(request_, rules=rules).repairs


def test_under_drop_block_what_no_model_takes_is_repaired_at_once(bedrock, client, reports):
    request = dropping(U("q", "", None), A(use("a")), U(res("a", "", status="error")))
    client.converse(modelId=SONNET_5, **request)
    assert errors_of(bedrock) == [False]
    assert "" not in blocks_in(bedrock.last, "text")
