"""Repairs one request: `plan` says which rules run, and `run` runs them. Pure: no botocore."""
