;; Joins jq, an Emscripten program with minified names, to the host. The addresses are those of the pinned build.
(module
  (import "sandpool" "size" (func $size (param i32) (result i32)))
  (import "sandpool" "read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "sandpool" "now" (func $now (param i32) (result i64)))
  (import "sandpool" "random" (func $random (param i32 i32)))
  (import "sandpool" "gmtime" (func $gmtime (param i64 i32)))
  (import "sandpool" "timegm" (func $timegm (param i32) (result i64)))
  (import "sandpool" "strptime" (func $strptime (param i32 i32 i32) (result i32)))
  (import "io" "write" (func $write (param i32 i32 i32)))
  (import "io" "length" (func $length (param i32) (result i32)))
  (import "io" "note" (func $note (param i32)))
  (import "io" "exit" (func $exit (param i32)))
  (import "io" "pages" (func $pages (result i32)))
  (import "io" "grow" (func $grow (param i32) (result i32)))
  (import "engine" "memory" (memory 0))
  (import "engine" "G" (func $constructors))
  (import "engine" "H" (func $main (param i32 i32) (result i32)))
  (import "engine" "J" (func $set_stack_pointer (param i32)))
  (import "engine" "__set_stack_limits" (func $set_stack_limits (param i32 i32)))

  (global $BREAK i32 (i32.const 395336)) ;; the word that holds the end of the heap
  ;; The stock stack, 1 MiB and unguarded, ends here; JSON nested 561 deep overran it into static data. Ours starts
  ;; here, is checked, and holds jq's own limit of 10,000 levels. The top of the old one serves as scratch space.
  (global $STACK_LOW i32 (i32.const 1449328))
  (global $STACK_HIGH i32 (i32.const 26615152))
  (global $INPUT i32 (i32.const 1376256))
  (global $UTC i32 (i32.const 1449312))
  (global $MARK i32 (i32.const 1449320))

  ;; Bytes of standard input: those that the host has given, 64 KiB at a time, and those that jq has read.
  (global $fetched (mut i32) (i32.const 0))
  (global $consumed (mut i32) (i32.const 0))

  (func $reach (export "resize_heap") (param $end i32) (result i32)
    (local $wanted i32)
    (local.set $wanted (i32.add (i32.shr_u (local.get $end) (i32.const 16)) (i32.const 1)))
    (if (i32.le_u (local.get $wanted) (call $pages)) (then (return (i32.const 1))))
    (i32.ne (call $grow (i32.sub (local.get $wanted) (call $pages))) (i32.const -1)))

  ;; Takes bytes from the end of the heap, for good.
  (func $take (param $count i32) (result i32)
    (local $start i32)
    (local.set $start (i32.load (global.get $BREAK)))
    (i32.store (global.get $BREAK)
      (i32.add (local.get $start) (i32.and (i32.add (local.get $count) (i32.const 15)) (i32.const -16))))
    (if (i32.eqz (call $reach (i32.load (global.get $BREAK)))) (then (unreachable)))
    (local.get $start))

  (func (export "setup") (param $pages i32) (result i32)
    (if (i32.ne (i32.load (global.get $BREAK)) (global.get $STACK_LOW)) (then (unreachable)))
    (drop (call $take (i32.sub (global.get $STACK_HIGH) (global.get $STACK_LOW))))
    (call $set_stack_limits (global.get $STACK_HIGH) (global.get $STACK_LOW))
    (call $set_stack_pointer (global.get $STACK_HIGH))
    (i32.store (global.get $UTC) (i32.const 0x435455))
    (call $constructors)
    (call $pages))

  ;; Part 0 is the command line, each argument ended by a zero byte. Part 1 is standard input.
  (func (export "run")
    (local $at i32) (local $end i32) (local $argv i32) (local $argc i32)
    (local.set $end (call $size (i32.const 0)))
    (local.set $at (call $take (local.get $end)))
    (local.set $end (i32.add (local.get $at) (call $read (i32.const 0) (i32.const 0) (local.get $at) (local.get $end))))
    (local.set $argv (call $take (i32.const 16)))
    (loop $argument
      (i32.store (i32.add (local.get $argv) (i32.shl (local.get $argc) (i32.const 2))) (local.get $at))
      (local.set $argc (i32.add (local.get $argc) (i32.const 1)))
      (if (i32.eqz (i32.and (local.get $argc) (i32.const 3))) (then (drop (call $take (i32.const 16)))))
      (loop $byte
        (local.set $at (i32.add (local.get $at) (i32.const 1)))
        (br_if $byte (i32.load8_u (i32.sub (local.get $at) (i32.const 1)))))
      (br_if $argument (i32.lt_u (local.get $at) (local.get $end))))
    (call $exit (call $main (local.get $argc) (local.get $argv))))

  ;; The engine's imports. The build turns those that are not answered here into traps.
  (func (export "fd_write") (param $fd i32) (param $vector i32) (param $count i32) (param $out i32) (result i32)
    (local $from i32) (local $bytes i32) (local $total i32)
    (if (i32.gt_u (i32.sub (local.get $fd) (i32.const 1)) (i32.const 1)) (then (return (i32.const 8))))
    (loop $next
      (if (local.get $count)
        (then
          (local.set $from (i32.load (local.get $vector)))
          (local.set $bytes (i32.load offset=4 (local.get $vector)))
          (local.set $total (i32.add (local.get $total) (local.get $bytes)))
          ;; The host marks jq's own error messages with a first byte that UTF-8, and so a filter, cannot produce.
          ;; The first one's place in stderr is reported. Each gets its "j" back.
          (if (i32.and (i32.ne (local.get $bytes) (i32.const 0)) (i32.eq (i32.load8_u (local.get $from)) (i32.const 0xff)))
            (then
              (if (i32.eqz (call $length (i32.const 4)))
                (then
                  (i32.store (global.get $MARK) (call $length (i32.const 2)))
                  (call $write (i32.const 4) (global.get $MARK) (i32.const 4))))
              (i32.store8 (global.get $MARK) (i32.const 0x6a))
              (call $write (local.get $fd) (global.get $MARK) (i32.const 1))
              (local.set $from (i32.add (local.get $from) (i32.const 1)))
              (local.set $bytes (i32.sub (local.get $bytes) (i32.const 1)))))
          (call $write (local.get $fd) (local.get $from) (local.get $bytes))
          (local.set $vector (i32.add (local.get $vector) (i32.const 8)))
          (local.set $count (i32.sub (local.get $count) (i32.const 1)))
          (br $next))))
    (i32.store (local.get $out) (local.get $total))
    (i32.const 0))

  ;; The C library asks for 1 KiB at a time, so a call to the host for each would be a tenth of a quick filter's time.
  (func (export "fd_read") (param $fd i32) (param $vector i32) (param i32) (param $out i32) (result i32)
    (local $count i32)
    (if (local.get $fd) (then (return (i32.const 8))))
    ;; A short read is allowed, so one buffer that is not empty will do.
    (if (i32.eqz (i32.load offset=4 (local.get $vector)))
      (then (local.set $vector (i32.add (local.get $vector) (i32.const 8)))))
    (if (i32.eq (global.get $consumed) (global.get $fetched))
      (then (global.set $fetched (i32.add (global.get $fetched)
        (call $read (i32.const 1) (global.get $fetched) (global.get $INPUT) (i32.const 65536))))))
    (local.set $count (i32.sub (global.get $fetched) (global.get $consumed)))
    (if (i32.gt_u (local.get $count) (i32.load offset=4 (local.get $vector)))
      (then (local.set $count (i32.load offset=4 (local.get $vector)))))
    (memory.copy (i32.load (local.get $vector))
      (i32.add (global.get $INPUT) (i32.and (global.get $consumed) (i32.const 65535))) (local.get $count))
    (global.set $consumed (i32.add (global.get $consumed) (local.get $count)))
    (i32.store (local.get $out) (local.get $count))
    (i32.const 0))

  (func (export "fd_close") (param i32) (result i32) (i32.const 0))
  (func (export "fd_seek") (param i32 i64 i32 i32) (result i32) (i32.const 70)) ;; ESPIPE
  (func (export "fd_fdstat_get") (param i32 i32) (result i32) (i32.const 59)) ;; ENOTTY
  (func (export "deny2") (param i32 i32) (result i32) (i32.const -44)) ;; ENOENT
  (func (export "deny3") (param i32 i32 i32) (result i32) (i32.const -44))
  (func (export "deny4") (param i32 i32 i32 i32) (result i32) (i32.const -44))
  (func (export "environ_get") (param i32 i32) (result i32) (i32.const 0))
  (func (export "environ_sizes_get") (param $count i32) (param $bytes i32) (result i32)
    (i32.store (local.get $count) (i32.const 0))
    (i32.store (local.get $bytes) (i32.const 0))
    (i32.const 0))
  (func (export "exit") (param $code i32) (call $exit (local.get $code)))
  (func (export "stack_overflow") (param i32) (call $note (i32.const 16))) ;; STACK_OVERFLOWED; a trap follows
  (func (export "random_get") (param $out i32) (param $count i32) (result i32)
    (call $random (local.get $out) (local.get $count))
    (i32.const 0))

  (func (export "date_now") (result f64) (f64.div (f64.convert_i64_s (call $now (i32.const 0))) (f64.const 1e6)))
  (func (export "gmtime") (param $time i64) (param $tm i32)
    (call $gmtime (local.get $time) (local.get $tm))
    (i32.store offset=40 (local.get $tm) (global.get $UTC)))
  (func (export "timegm") (param $tm i32) (result i64)
    (i32.store offset=40 (local.get $tm) (global.get $UTC))
    (call $timegm (local.get $tm)))
  (func (export "strptime") (param i32 i32 i32) (result i32) (call $strptime (local.get 0) (local.get 1) (local.get 2)))
  (func (export "tzset") (param $offset i32) (param $daylight i32) (param $name i32) (param $summer_name i32)
    (i32.store (local.get $offset) (i32.const 0))
    (i32.store (local.get $daylight) (i32.const 0))
    (i32.store (local.get $name) (i32.load (global.get $UTC)))
    (i32.store (local.get $summer_name) (i32.load (global.get $UTC)))))
