"""The filter between a Git LFS pointer and its content, for git to run in place of git-lfs.

It only reads local folders. git-lfs would contact the URL in the checkout's `.lfsconfig`.
"""

import shlex
from pathlib import Path

NAME = "lfs-filter"

SCRIPT = r"""# Usage: smudge STORE... | clean FILE STORE
version='version https://git-lfs.github.com/spec/v1'

read_pointer() {
    [ $(wc -c <"$1") -lt 200 ] || return 1
    { IFS= read -r first && IFS= read -r oid && IFS= read -r size && ! read -r more; } <"$1" &&
        [ "$first$more" = "$version" ] || return 1
    case ${size#size } in '' | *[!0-9]*) return 1 ;; esac
    oid=${oid#oid sha256:}
    case $oid in *[!0-9a-f]*) return 1 ;; esac
    [ ${#oid} = 64 ]
}

locate() {
    rest=${oid#??}
    object=$1/objects/${oid%"$rest"}/${rest%"${rest#??}"}/$oid
}

if [ "$1" = smudge ]; then
    shift
    blob=$(mktemp) || exit
    trap 'rm -f "$blob"' EXIT
    cat >"$blob" || exit
    if read_pointer "$blob"; then
        for store; do
            locate "$store"
            if [ -f "$object" ]; then cat "$object"; exit; fi
        done
    fi
    cat "$blob"
    exit
fi

file=./$2
indexed=$(git rev-parse --quiet --verify ":0:$2")
if [ ! -s "$file" ] || read_pointer "$file" ||
    [ "$(git hash-object --no-filters "$file")" = "$indexed" ]; then
    exec cat
fi
oid=$(sha256sum) || exit
oid=${oid%% *}
pointer=$(printf '%s\noid sha256:%s\nsize %d' "$version" "$oid" $(wc -c <"$file"))
# New content is kept, so that a stash or a commit can give it back.
if [ "$(echo "$pointer" | git hash-object --stdin)" != "$indexed" ]; then
    locate "$3"
    { [ -f "$object" ] || { mkdir -p "${object%/*}" && cp "$file" "$object"; }; } 2>/dev/null
fi
echo "$pointer"
"""


def smudge_command(git_folder: Path, *stores: Path) -> str:
    words = ["sh", str(git_folder / NAME), "smudge", *map(str, stores)]
    return shlex.join(words).replace("%", "%%")


def clean_command(git_folder: Path, store: Path) -> str:
    """Only for an agent's own git: it opens the file by its name."""
    return f"sh {git_folder / NAME} clean %f {store}"
