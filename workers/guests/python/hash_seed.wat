;; Gives CPython the same hash seed in every build, so that a rebuild does not change the order of a set of strings.
;;
;; CPython reads the seed from its environment as it starts, and componentize-py has no option to add to that. But it
;; links in any native extension, and runs this constructor first. The seed is not 0, because expat takes a salt of 0 as
;; a request to draw one from WASI, which is a trap here.
(module
  (import "env" "memory" (memory 0))
  (import "env" "__memory_base" (global $base i32))
  (import "env" "putenv" (func $putenv (param i32) (result i32)))

  (data (global.get $base) "PYTHONHASHSEED=1\00")

  (func (export "_initialize")
    (if (call $putenv (global.get $base)) (then (unreachable)))))
