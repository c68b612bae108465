"""Asks botocore's own validator about a Converse request."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from .._report import Repair
from .._request.exact_json import LongNumber
from .._request.values import Json


@cache
def _validate() -> Any:
    from botocore.loaders import Loader
    from botocore.model import ServiceModel
    from botocore.validate import ParamValidator

    # No session, so that no AWS profile or credentials are read.
    service = ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2"))
    shape: Any = service.operation_model("Converse").input_shape
    return lambda request: ParamValidator().validate(request, shape)


def refusals(request: Json, ignores_blobs: bool) -> Iterator[Repair]:
    # Its report would quote values, so this reads the list that the report is made from.
    for reason, name, details in _validate()({"modelId": "any", **request})._errors:
        if isinstance(details.get("param"), LongNumber) or (ignores_blobs and ".source" in name):
            continue
        key = details.get("unknown_param") or details.get("required_name")
        path = name.replace("[", ".").replace("]", "").strip(".") or "request"
        yield Repair("botocore", path, f"not repaired: {reason}{f' {key!a}' if key else ''}")
