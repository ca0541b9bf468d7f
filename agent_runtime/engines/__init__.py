"""Codex and Claude Code behind one protocol, and the sandbox they run in."""
