"""What only the client, the server and the adapters share."""
