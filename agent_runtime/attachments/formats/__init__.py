"""Each kind of file, read into text. A library is imported only for a file that needs it."""
