#!/bin/sh
# The linker that clang calls. It drops the options that Meson adds for ELF, and the libraries that are part of libc here.
for argument; do
  shift
  case $argument in
    --as-needed | --no-undefined | --allow-shlib-undefined | --start-group | --end-group | --shared-memory) ;;
    -lm | -ldl | -lpthread) ;;
    *) set -- "$@" "$argument" ;;
  esac
done
exec "$(dirname "$0")/zig" wasm-ld "$@"
