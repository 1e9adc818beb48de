"""`report`: one HTML page for reviewing an index."""
