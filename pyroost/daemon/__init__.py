"""The daemon: one runtime that serves programs by JSON-RPC, and runs commands for the client."""
