"""`report`: one HTML page for reviewing an index, or what a run dropped."""
