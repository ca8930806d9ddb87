"""The server's ports, and the routes of the API."""
