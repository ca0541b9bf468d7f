#!/bin/sh
# Replaces pyenv's `python` and `python3` shims, which take 100 ms to choose a version. It handles
# the simple case, a version installed under exactly the requested name, and leaves the rest to
# pyenv.
case $0 in
/*/shims/python*) shim=$0 ;;
*) shim=$(readlink -f "$0") ;;
esac
root=${shim%/shims/*}
program=${shim##*/}

version=$PYENV_VERSION
if [ -z "$version" ]; then
    folder=${PYENV_DIR:-$PWD}
    while [ ! -f "$folder/.python-version" ] && [ "$folder" != "${folder%/*}" ]; do
        folder=${folder%/*}
    done
    file=$folder/.python-version
    [ -f "$file" ] || file=$root/version
    [ -f "$file" ] && read -r version _ <"$file"
fi

case $version in
'' | .* | */*) ;;
*)
    if [ -x "$root/versions/$version/bin/$program" ]; then
        export PATH="$root/versions/$version/bin:$PATH"
        exec "$root/versions/$version/bin/$program" "$@"
    fi
    ;;
esac
PYENV_ROOT=$root exec "$root/libexec/pyenv" exec "$program" "$@"
