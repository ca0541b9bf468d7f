"""One module a feature. Every `Feature` defined here is loaded at start."""
