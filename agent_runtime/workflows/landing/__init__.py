"""From a finished change to a commit on the team's repository, and back again."""
