"""Runs, and what they wait for: approvals, questions and offers."""
