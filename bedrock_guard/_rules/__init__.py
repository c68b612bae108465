"""The rules, one module to a subject."""
