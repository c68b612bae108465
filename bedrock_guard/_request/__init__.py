"""A request as the rules see it: scanned once, then edited without touching the caller's data."""
