"""Keeps a Notion page for each conversation, and a row for it in a tracker."""
