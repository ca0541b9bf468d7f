"""Copies of conversations in Notion: a hand-over page each, and a row in a tracker."""
