"""Text as Discord shows it: escaping, tables and splitting. Nothing here does I/O."""
