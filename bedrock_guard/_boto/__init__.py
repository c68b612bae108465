"""The guard inside a botocore client: the call, its handlers, its reply and its log."""
