;; The allocator for pandas' native modules, which ends the job as memory_limit where the usual one would return NULL.
;;
;; pandas does not always check for NULL, as in its hash tables. Address 0 is ordinary memory here, so it would go on.
(module
  (import "posix" "small_malloc" (func $malloc (param i32) (result i32)))
  (import "posix" "small_calloc" (func $calloc (param i32 i32) (result i32)))
  (import "posix" "small_realloc" (func $realloc (param i32 i32) (result i32)))
  (import "libpython3.14.so" "PyObject_Malloc" (func $object_malloc (param i32) (result i32)))
  (import "libpython3.14.so" "PyObject_Realloc" (func $object_realloc (param i32 i32) (result i32)))
  (import "io" "note" (func $note (param i32)))

  (func $sure (param $block i32) (result i32)
    (if (local.get $block) (then (return (local.get $block))))
    (call $note (i32.const 4)) ;; MEMORY_REFUSED
    (unreachable))

  (func (export "malloc") (param i32) (result i32) (call $sure (call $malloc (local.get 0))))
  (func (export "calloc") (param i32 i32) (result i32) (call $sure (call $calloc (local.get 0) (local.get 1))))
  (func (export "realloc") (param i32 i32) (result i32) (call $sure (call $realloc (local.get 0) (local.get 1))))
  (func (export "PyObject_Malloc") (param i32) (result i32) (call $sure (call $object_malloc (local.get 0))))
  (func (export "PyObject_Realloc") (param i32 i32) (result i32) (call $sure (call $object_realloc (local.get 0) (local.get 1)))))
