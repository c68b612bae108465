"""A stand-in for Bedrock, built on moto. Needs the `testing` extra.

It states Bedrock's rules a second time, on purpose. If it shared code with the repairs, tests
would only show that the guard agrees with itself.
"""

try:
    from .mounting import mock_bedrock
    from .service import MockBedrock
except ModuleNotFoundError as missing:
    raise ImportError(
        f"bedrock_guard.testing needs {missing.name}: install the 'testing' extra"
    ) from missing

__all__ = ["MockBedrock", "mock_bedrock"]
