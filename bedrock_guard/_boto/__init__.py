"""Everything that touches botocore or wrapt, and all state that outlives a call."""
