"""The formats that a request can be written in. Each holds only what differs between them."""
