;; The library: the modules and data that a script may never need, such as Intl's. They are a passive segment, which is
;; outside the engine's memory, so a job pays only for what it copies in. The build replaces this text with them.
(module
  (import "engine" "memory" (memory 0))
  (data $library "the library goes here")
  (func (export "read") (param $to i32) (param $offset i32) (param $count i32)
    (memory.init $library (local.get $to) (local.get $offset) (local.get $count))))
