"""The web app and the HTTP API. Nothing is imported here, so that offline reports need no web framework."""
