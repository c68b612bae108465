"""Everything that touches botocore or wrapt."""
