"""What one call sends, and sends again after a rejection. Pure: no botocore.

`sends` decides what to send next, and asks `search` for the rules that know the error's words.
After a success, `lessons` says what the call has shown, and `memory` keeps that for later calls.
"""
