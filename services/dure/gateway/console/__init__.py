"""The console: pages rendered on the server, which change runs through the HTTP API."""
