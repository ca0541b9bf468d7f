"""Works out from a repository's manifests how to install and test each worker's folder."""
