"""What every workflow runs on: admission, the queue, jobs and agents."""
