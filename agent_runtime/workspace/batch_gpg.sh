#!/bin/sh
# Git passes no options to gpg. With these, a locked key fails instead of opening a pinentry.
exec "$SIMDEONG_GPG" --batch --no-tty --pinentry-mode loopback "$@"
