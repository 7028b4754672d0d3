"""The entry points. Every module here is imported at start-up, so each imports heavy packages late."""
