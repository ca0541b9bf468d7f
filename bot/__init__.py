"""The Discord bot: a view of the runtime, which it reaches over HTTP alone."""
