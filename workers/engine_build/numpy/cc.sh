#!/bin/sh
# The compiler that Meson calls. toolchain.py copies it into the toolchain's folder, beside the flags that it reads.
# Usage: cc.sh c|c++ ARGUMENTS...
here=$(dirname "$0")
language=$1
shift
case " $* " in
  *" -c "* | *" -E "* | *" --version "* | *" --print-search-dirs "*) linking= ;;
  *" -shared "*) linking="link" ;;
  *) linking="probe" ;; # Meson links a program to learn whether a function exists, and all of ours are libraries.
esac
exec "$here/zig" clang "@$here/$language.flags" "$@" ${linking:+"@$here/$language-$linking.flags"}
