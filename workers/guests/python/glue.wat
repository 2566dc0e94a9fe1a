;; Joins CPython to the host. An export with the name of a libc function replaces that function for the interpreter.
;; Those for files are in posix.c. What libc itself would ask of WASI is a trap, but for the clocks and the three lists
;; below, which are empty.
(module
  (import "sandpool" "size" (func $size (param i32) (result i32)))
  (import "sandpool" "read" (func $read (param i32 i64 i32 i32) (result i32)))
  (import "sandpool" "now" (func $now (param i32) (result i64)))
  (import "sandpool" "random" (func $random (param i32 i32)))
  (import "sandpool" "call" (func $call (param i32 i32)))
  (import "sandpool" "wait" (func $wait (param f64) (result i32)))
  (import "sandpool" "sleep" (func $host_sleep (param i64)))
  (import "io" "write" (func $write (param i32 i32 i32)))
  (import "io" "length" (func $length (param i32) (result i32)))
  (import "io" "exit" (func $exit (param i32)))
  (import "io" "started" (func $started (result f64)))
  (import "io" "pages" (func $pages (result i32)))
  (import "io" "grow" (func $grow (param i32) (result i32)))
  (import "engine" "memory" (memory 0))
  (import "engine" "libpython3.14.so:errno" (global $errno (mut i32)))
  (import "engine" "libpython3.14.so:_CLOCK_REALTIME" (global $CLOCK_REALTIME (mut i32)))
  (import "engine" "__stack_pointer" (global $stack_pointer (mut i32)))
  (import "libpython3.14.so" "PyGILState_GetThisThreadState" (func $thread_state (result i32)))
  (import "libpython3.14.so" "_Py_InitializeRecursionLimits" (func $measure_stack (param i32)))
  (import "libpython3.14.so" "_Py_SetImmortal" (func $set_immortal (param i32)))
  (import "libpython3.14.so" "PyList_Size" (func $list_size (param i32) (result i32)))
  (import "libpython3.14.so" "PyList_GetItem" (func $list_item (param i32 i32) (result i32)))
  (import "libc.so" "malloc" (func $malloc (param i32) (result i32)))
  (import "libcomponentize_py_bindings.so" "settle" (func $settle))
  (import "libcomponentize_py_bindings.so" "cabi_post_settle" (func $after_settle))
  (import "libcomponentize_py_bindings.so" "run" (func $run))
  (import "libcomponentize_py_bindings.so" "cabi_post_run" (func $after_run))

  (global $idle (mut i64) (i64.const 0)) ;; nanoseconds spent asleep or waiting for tools
  (global $busy (mut i64) (i64.const 0)) ;; the processor time of a session's earlier cells
  (global $deep_stack_bytes (mut i32) (i32.const 0))
  (global $deep_stack_top (mut i32) (i32.const 0))

  (func (export "setup") (param $pages i32) (result i32)
    (drop (call $grow (local.get $pages)))
    (call $settle)
    (call $after_settle) ;; which puts the stack pointer back
    (call $pages))

  ;; The stock stack, 1 MiB, holds 2,400 calls that pass through C, as those under functools.cache do. Part -1 is two 32-bit
  ;; numbers, which are read into the unused stack: how many pages of the job's memory to use for a deeper one, if any, and
  ;; whether the job is a cell. A session keeps its deeper stack for the cells that follow.
  (func (export "run")
    (local $pages i32) (local $scratch i32) (local $is_cell i32)
    (local.set $scratch (i32.sub (global.get $stack_pointer) (i32.const 16)))
    (drop (call $read (i32.const -1) (i64.const 0) (local.get $scratch) (i32.const 8)))
    (local.set $pages (i32.load (local.get $scratch)))
    (local.set $is_cell (i32.load offset=4 (local.get $scratch)))
    (if (global.get $deep_stack_top)
      (then (global.set $stack_pointer (global.get $deep_stack_top)))
      (else (if (local.get $pages) (then (call $move_to_deep_stack (local.get $pages))))))
    (global.set $idle (if (result i64) (local.get $is_cell) (then (i64.sub (call $elapsed) (global.get $busy))) (else (i64.const 0))))
    (call $run)
    (call $after_run)
    (if (local.get $is_cell) (then (global.set $busy (call $processor_time)))))

  (func $move_to_deep_stack (param $pages i32)
    (if (i32.eq (call $grow (local.get $pages)) (i32.const -1)) (then (return)))
    (global.set $deep_stack_bytes (i32.shl (local.get $pages) (i32.const 16)))
    (global.set $deep_stack_top (i32.shl (call $pages) (i32.const 16)))
    (global.set $stack_pointer (global.get $deep_stack_top))
    (call $measure_stack (call $thread_state)))

  ;; How $measure_stack learns of it. CPython raises RecursionError near the end that it is told, which is short of the
  ;; real one, for the sake of C code that does not check.
  (func (export "pthread_attr_getstack") (param i32) (param $low i32) (param $bytes i32) (result i32)
    (i32.store (local.get $bytes) (i32.sub (global.get $deep_stack_bytes) (i32.const 0x80000)))
    (i32.store (local.get $low) (i32.sub (i32.shl (call $pages) (i32.const 16)) (i32.load (local.get $bytes))))
    (i32.const 0))

  ;; guest.wit
  (func (export "put") (param $channel i32) (param $from i32) (param $count i32)
    (if (local.get $channel)
      (then (call $write (local.get $channel) (local.get $from) (local.get $count)))
      (else (call $call (local.get $from) (local.get $count)))))

  (func (export "get") (param $part i32) (param $list i32)
    (local $count i32) (local $bytes i32)
    (local.set $count (call $size (local.get $part)))
    (local.set $bytes (call $malloc (local.get $count)))
    (if (i32.eqz (local.get $bytes)) (then (unreachable)))
    (i32.store (local.get $list) (local.get $bytes))
    (i32.store offset=4 (local.get $list) (call $read (local.get $part) (i64.const 0) (local.get $bytes) (local.get $count))))

  (func (export "wait") (param $milliseconds f64) (result i32)
    (local $since i64) (local $replied i32)
    (local.set $since (call $now (i32.const 1)))
    (local.set $replied (call $wait (local.get $milliseconds)))
    (call $count_as_idle (local.get $since))
    (local.get $replied))

  (func $elapsed (export "elapsed") (result i64)
    (i64.sub (call $now (i32.const 1)) (i64.trunc_sat_f64_s (f64.mul (call $started) (f64.const 1e9)))))

  (func (export "has-files") (result i32) (i32.ne (call $size (i32.const 4)) (i32.const 0))) ;; 4 is the list of files.

  (func (export "make-immortal") (param $list i32)
    (local $left i32)
    (local.set $left (call $list_size (local.get $list)))
    (loop $each
      (if (i32.eqz (local.get $left)) (then (return)))
      (local.set $left (i32.sub (local.get $left) (i32.const 1)))
      (call $set_immortal (call $list_item (local.get $list) (local.get $left)))
      (br $each)))

  (func (export "has-printed") (result i32) (i32.ne (call $length (i32.const 1)) (i32.const 0)))

  ;; WASI has no folders, environment or arguments.
  (func (export "get-directories") (export "get-environment") (export "get-arguments") (param $list i32)
    (i64.store (local.get $list) (i64.const 0)))

  (func $fail (param $code i32) (result i32)
    (i32.store (global.get $errno) (local.get $code))
    (i32.const -1))

  (func (export "set_errno") (param $code i32) (drop (call $fail (local.get $code))))

  (func (export "isatty") (param i32) (result i32) (i32.const 0))

  ;; No network (2 is EACCES, -4 is EAI_FAIL), and nothing to poll.
  (func (export "socket") (export "ioctl") (export "poll") (param i32 i32 i32) (result i32) (call $fail (i32.const 2)))
  (func (export "select") (param i32 i32 i32 i32 i32) (result i32) (call $fail (i32.const 2)))
  (func (export "getaddrinfo") (param i32 i32 i32 i32) (result i32) (i32.const -4))

  (func (export "exit") (export "_exit") (param $code i32) (call $exit (local.get $code)))

  (func (export "getentropy") (param $to i32) (param $count i32) (result i32)
    (call $random (local.get $to) (local.get $count))
    (i32.const 0))

  ;; Clocks. These are WASI's own calls, so libc's time and gettimeofday work too.
  (func (export "monotonic-clock.now") (result i64) (call $now (i32.const 1)))
  (func (export "monotonic-clock.resolution") (result i64) (i64.const 1))
  (func (export "wall-clock.now") (param $time i32)
    (local $ns i64)
    (local.set $ns (call $now (i32.const 0)))
    (i64.store (local.get $time) (i64.div_u (local.get $ns) (i64.const 1000000000)))
    (i64.store32 offset=8 (local.get $time) (i64.rem_u (local.get $ns) (i64.const 1000000000))))
  (func (export "wall-clock.resolution") (param $time i32)
    (i64.store (local.get $time) (i64.const 0))
    (i32.store offset=8 (local.get $time) (i32.const 1)))

  ;; Processor time is the time since the job started, less what it spent idle. `clock` counts nanoseconds.
  (func $count_as_idle (param $since i64)
    (global.set $idle (i64.add (global.get $idle) (i64.sub (call $now (i32.const 1)) (local.get $since)))))

  (func $processor_time (export "clock") (result i64) (i64.sub (call $elapsed) (global.get $idle)))

  ;; `times` counts hundredths of a second. All of it is user time, and there are no children.
  (func (export "times") (param $times i32) (result i64)
    (memory.fill (local.get $times) (i32.const 0) (i32.const 32))
    (i64.store (local.get $times) (i64.div_s (call $processor_time) (i64.const 10000000)))
    (i64.div_s (call $now (i32.const 1)) (i64.const 10000000)))

  (func $sleep (param $nanoseconds i64)
    (local $since i64)
    (local.set $since (call $now (i32.const 1)))
    (call $host_sleep (local.get $nanoseconds))
    (call $count_as_idle (local.get $since)))

  (func $nanoseconds (param $time i32) (result i64)
    (i64.add (i64.mul (i64.load (local.get $time)) (i64.const 1000000000)) (i64.load32_u offset=8 (local.get $time))))

  (func (export "nanosleep") (param $time i32) (param i32) (result i32)
    (call $sleep (call $nanoseconds (local.get $time)))
    (i32.const 0))

  ;; No other thread could end this wait early (73 is ETIMEDOUT).
  (func (export "pthread_cond_timedwait") (param i32 i32) (param $time i32) (result i32)
    (call $sleep (i64.sub (call $nanoseconds (local.get $time)) (call $now (i32.const 0))))
    (i32.const 73))

  (func (export "clock_nanosleep") (param $clock i32) (param $absolute i32) (param $time i32) (param i32) (result i32)
    (call $sleep (i64.sub (call $nanoseconds (local.get $time))
      (select (call $now (i32.ne (local.get $clock) (global.get $CLOCK_REALTIME))) (i64.const 0) (local.get $absolute))))
    (i32.const 0)))
