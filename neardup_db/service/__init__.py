"""An index over HTTP: the server, its client, and the messages between them."""
