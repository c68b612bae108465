"""A Converse request as the rules see it: surveyed once, then edited without touching it."""
