"""What a repository needs in order to run: the results of `setup`, built once and shared."""
