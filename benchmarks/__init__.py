"""Each figure beside its baseline, interleaved in one run. `make bench` prints them."""
