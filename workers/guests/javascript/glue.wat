;; Joins QuickJS to the host: answers its imports, and gives the prelude the few things that JavaScript cannot do.
;; A JSValue is an i64 with its tag in the high half: 0 an integer, 3 undefined, 6 "an exception is pending".
(module
  (import "sandpool" "size" (func $size (param i32) (result i32)))
  (import "sandpool" "read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "sandpool" "now" (func $now (param i32) (result i64)))
  (import "sandpool" "random" (func $random (param i32 i32)))
  (import "sandpool" "call" (func $call (param i32 i32)))
  (import "sandpool" "wait" (func $wait (param f64) (result i32)))
  (import "io" "write" (func $write (param i32 i32 i32)))
  (import "io" "pages" (func $pages (result i32)))
  (import "io" "grow" (func $grow (param i32) (result i32)))
  (import "engine" "memory" (memory 0))
  (import "engine" "__indirect_function_table" (table $table 0 funcref))
  (import "engine" "_initialize" (func $initialize))
  (import "engine" "malloc" (func $malloc (param i32) (result i32)))
  (import "engine" "free" (func $free (param i32)))
  (import "engine" "memchr" (func $memchr (param i32 i32 i32) (result i32)))
  (import "engine" "qjs_init" (func $qjs_init (result i32)))
  (import "engine" "qjs_get_context_ptr" (func $context (result i32)))
  (import "engine" "qjs_set_max_stack_size" (func $set_max_stack_size (param i32)))
  (import "engine" "qjs_set_promise_rejection_handler" (func $track_rejections (param i32)))
  (import "engine" "qjs_execute_pending_job" (func $execute_pending_job (result i32)))
  (import "engine" "qjs_free_value" (func $free_boxed (param i32)))
  (import "engine" "JS_Eval" (func $JS_Eval (param i32 i32 i32 i32 i32) (result i64)))
  (import "engine" "JS_Call" (func $JS_Call (param i32 i64 i64 i32 i32) (result i64)))
  (import "engine" "JS_GetPropertyUint32" (func $JS_GetPropertyUint32 (param i32 i64 i32) (result i64)))
  (import "engine" "JS_NewCFunction2" (func $JS_NewCFunction2 (param i32 i32 i32 i32 i32 i32) (result i64)))
  (import "engine" "JS_NewNumber" (func $JS_NewNumber (param i32 f64) (result i64)))
  (import "engine" "JS_NewStringLen" (func $JS_NewStringLen (param i32 i32 i32) (result i64)))
  (import "engine" "JS_NewUint8ArrayCopy" (func $JS_NewUint8ArrayCopy (param i32 i32 i32) (result i64)))
  (import "engine" "JS_GetUint8Array" (func $JS_GetUint8Array (param i32 i32 i64) (result i32)))
  (import "engine" "JS_ToCStringLen2" (func $JS_ToCStringLen2 (param i32 i32 i64 i32) (result i32)))
  (import "engine" "JS_FreeCString" (func $JS_FreeCString (param i32 i32)))
  (import "engine" "JS_ToFloat64" (func $JS_ToFloat64 (param i32 i32 i64) (result i32)))
  (import "engine" "JS_ThrowOutOfMemory" (func $JS_ThrowOutOfMemory (param i32) (result i64)))

  (global $UNDEFINED i64 (i64.const 0x300000000))
  (global $THROWN i64 (i64.const 0x600000000))

  ;; Set up once: 0 scratch, 8 the random state, 16 the prelude's run, 24 its onRejection, 32 "script.js",
  ;; 42 "prelude", 50 a newline, 56 arguments for a call.
  (global $own (mut i32) (i32.const 0))
  (data $names "script.js\00prelude\00\n")
  (data $prelude "{{prelude}}")

  ;; The UTF-8 of a value, or 0 with an exception pending. Its length is then $length.
  (func $utf8 (param $ctx i32) (param $value i64) (result i32)
    (call $JS_ToCStringLen2 (local.get $ctx) (global.get $own) (local.get $value) (i32.const 0)))
  (func $length (result i32) (i32.load (global.get $own)))

  (type $native (func (param i32 i64 i32 i32) (result i64)))

  ;; Half of a surrogate pair comes as three bytes that are not UTF-8. They become U+FFFD, which takes three too.
  (func $mend (param $at i32) (param $count i32)
    (local $end i32)
    (local.set $end (i32.add (local.get $at) (local.get $count)))
    (loop $next
      (if (local.tee $at (call $memchr (local.get $at) (i32.const 0xed) (i32.sub (local.get $end) (local.get $at))))
        (then
          (if (i32.ge_u (i32.load8_u offset=1 (local.get $at)) (i32.const 0xa0))
            (then
              (i32.store16 (local.get $at) (i32.const 0xbfef))
              (i32.store8 offset=2 (local.get $at) (i32.const 0xbd))))
          (local.set $at (i32.add (local.get $at) (i32.const 1)))
          (br $next)))))

  ;; put(channel, string), and a newline if there is a third argument. Channel 0 is a tool call.
  (func $put (type $native) (param $ctx i32) (param i64) (param $argc i32) (param $argv i32) (result i64)
    (local $text i32)
    (local.set $text (call $utf8 (local.get $ctx) (i64.load offset=8 (local.get $argv))))
    (if (i32.eqz (local.get $text)) (then (return (global.get $THROWN))))
    (call $mend (local.get $text) (call $length))
    (if (i32.load (local.get $argv))
      (then (call $write (i32.load (local.get $argv)) (local.get $text) (call $length)))
      (else (call $call (local.get $text) (call $length))))
    (if (i32.gt_u (local.get $argc) (i32.const 2))
      (then (call $write (i32.load (local.get $argv)) (i32.add (global.get $own) (i32.const 50)) (i32.const 1))))
    (call $JS_FreeCString (local.get $ctx) (local.get $text))
    (global.get $UNDEFINED))

  ;; get(part): one part of the job, as a string.
  (func $get (type $native) (param $ctx i32) (param i64 i32) (param $argv i32) (result i64)
    (local $count i32) (local $bytes i32)
    (local.set $count (call $size (i32.load (local.get $argv))))
    (local.set $bytes (call $malloc (i32.add (local.get $count) (i32.const 1))))
    (if (i32.eqz (local.get $bytes)) (then (return (call $JS_ThrowOutOfMemory (local.get $ctx)))))
    (call $JS_NewStringLen (local.get $ctx) (local.get $bytes)
      (call $read (i32.load (local.get $argv)) (i32.const 0) (local.get $bytes) (local.get $count)))
    (call $free (local.get $bytes)))

  ;; evaluate(code): a promise of {value}. Flag 128 allows top-level await.
  (func $evaluate (type $native) (param $ctx i32) (param i64 i32) (param $argv i32) (result i64)
    (local $code i32)
    (local.set $code (call $utf8 (local.get $ctx) (i64.load (local.get $argv))))
    (if (i32.eqz (local.get $code)) (then (return (global.get $THROWN))))
    (call $JS_Eval (local.get $ctx) (local.get $code) (call $length)
      (i32.add (global.get $own) (i32.const 32)) (i32.const 128))
    (call $JS_FreeCString (local.get $ctx) (local.get $code)))

  ;; drain(): runs microtasks until there are none, or one throws.
  (func $drain (type $native) (param i32 i64 i32 i32) (result i64)
    (local $ran i32)
    (loop $next (br_if $next (i32.gt_s (local.tee $ran (call $execute_pending_job)) (i32.const 0))))
    (select (global.get $THROWN) (global.get $UNDEFINED) (local.get $ran)))

  ;; wait(ms): 1 if tools replied, 0 if the time passed first.
  (func $pause (type $native) (param $ctx i32) (param i64 i32) (param $argv i32) (result i64)
    (drop (call $JS_ToFloat64 (local.get $ctx) (global.get $own) (i64.load (local.get $argv))))
    (i64.extend_i32_u (call $wait (f64.load (global.get $own)))))

  (func $encode (type $native) (param $ctx i32) (param i64 i32) (param $argv i32) (result i64)
    (local $text i32)
    (local.set $text (call $utf8 (local.get $ctx) (i64.load (local.get $argv))))
    (if (i32.eqz (local.get $text)) (then (return (global.get $THROWN))))
    (call $JS_NewUint8ArrayCopy (local.get $ctx) (local.get $text) (call $length))
    (call $JS_FreeCString (local.get $ctx) (local.get $text)))

  (func $decode (type $native) (param $ctx i32) (param i64 i32) (param $argv i32) (result i64)
    (local $bytes i32)
    (local.set $bytes (call $JS_GetUint8Array (local.get $ctx) (global.get $own) (i64.load (local.get $argv))))
    (if (i32.eqz (local.get $bytes)) (then (return (global.get $THROWN))))
    (call $JS_NewStringLen (local.get $ctx) (local.get $bytes) (call $length)))

  ;; Math.random, by SplitMix64. The engine's own is seeded before the snapshot and would repeat in every job; this
  ;; state is 0 there, so each job seeds it at first use.
  (func $uniform (type $native) (param $ctx i32) (param i64 i32 i32) (result i64)
    (local $z i64)
    (if (i64.eqz (i64.load offset=8 (global.get $own)))
      (then (call $random (i32.add (global.get $own) (i32.const 8)) (i32.const 8))))
    (i64.store offset=8 (global.get $own)
      (local.tee $z (i64.add (i64.load offset=8 (global.get $own)) (i64.const 0x9e3779b97f4a7c15))))
    (local.set $z (i64.mul (i64.xor (local.get $z) (i64.shr_u (local.get $z) (i64.const 30))) (i64.const 0xbf58476d1ce4e5b9)))
    (local.set $z (i64.mul (i64.xor (local.get $z) (i64.shr_u (local.get $z) (i64.const 27))) (i64.const 0x94d049bb133111eb)))
    (local.set $z (i64.xor (local.get $z) (i64.shr_u (local.get $z) (i64.const 31))))
    (call $JS_NewNumber (local.get $ctx)
      (f64.mul (f64.convert_i64_u (i64.shr_u (local.get $z) (i64.const 11))) (f64.const 0x1p-53))))

  (elem declare func $put $get $evaluate $drain $pause $encode $decode $uniform)

  (func $offer (param $index i32) (param $function funcref)
    (i64.store offset=56 (i32.add (global.get $own) (i32.shl (local.get $index) (i32.const 3)))
      (call $JS_NewCFunction2 (call $context) (table.grow $table (local.get $function) (i32.const 1))
        (i32.add (global.get $own) (i32.const 42)) (i32.const 0) (i32.const 0) (i32.const 0))))

  (func $sure (param $value i64) (result i64)
    (if (i64.eq (local.get $value) (global.get $THROWN)) (then (unreachable)))
    (local.get $value))

  (func $invoke (param $function i64) (param $count i32) (result i64)
    (call $JS_Call (call $context) (local.get $function) (global.get $UNDEFINED) (local.get $count)
      (i32.add (global.get $own) (i32.const 56))))

  (func (export "setup") (param $pages i32) (result i32)
    (local $source i32) (local $hooks i64)
    (drop (call $grow (local.get $pages)))
    (call $initialize)
    (drop (call $qjs_init))
    ;; The engine's stack is 1 MiB. Stopping short of its end makes overflow a RangeError that scripts can catch.
    (call $set_max_stack_size (i32.const 983040))
    (call $track_rejections (i32.const 1))
    (global.set $own (call $malloc (i32.const 128)))
    (memory.fill (global.get $own) (i32.const 0) (i32.const 128))
    (memory.init $names (i32.add (global.get $own) (i32.const 32)) (i32.const 0) (i32.const 19))
    (call $offer (i32.const 0) (ref.func $put))
    (call $offer (i32.const 1) (ref.func $get))
    (call $offer (i32.const 2) (ref.func $evaluate))
    (call $offer (i32.const 3) (ref.func $drain))
    (call $offer (i32.const 4) (ref.func $pause))
    (call $offer (i32.const 5) (ref.func $encode))
    (call $offer (i32.const 6) (ref.func $decode))
    (call $offer (i32.const 7) (ref.func $uniform))
    (local.set $source (call $malloc (i32.const {{prelude_size}})))
    (memory.init $prelude (local.get $source) (i32.const 0) (i32.const {{prelude_size}}))
    (local.set $hooks (call $sure (call $invoke
      (call $sure (call $JS_Eval (call $context) (local.get $source) (i32.sub (i32.const {{prelude_size}}) (i32.const 1))
        (i32.add (global.get $own) (i32.const 42)) (i32.const 0)))
      (i32.const 8))))
    (call $free (local.get $source))
    (i64.store offset=16 (global.get $own) (call $JS_GetPropertyUint32 (call $context) (local.get $hooks) (i32.const 0)))
    (i64.store offset=24 (global.get $own) (call $JS_GetPropertyUint32 (call $context) (local.get $hooks) (i32.const 1)))
    (call $pages))

  (func (export "run")
    (drop (call $sure (call $invoke (i64.load offset=16 (global.get $own)) (i32.const 0)))))

  ;; The engine's imports. The build turns those that are not answered here into traps.
  (func (export "host_promise_rejection") (param $promise i32) (param $reason i32) (param $handled i32)
    (if (i32.or (i32.eqz (local.get $promise)) (i32.eqz (local.get $reason))) (then (unreachable)))
    (i64.store offset=56 (global.get $own) (i64.load (local.get $promise)))
    (i64.store offset=64 (global.get $own) (i64.load (local.get $reason)))
    (i64.store offset=72 (global.get $own) (i64.extend_i32_u (local.get $handled)))
    (drop (call $sure (call $invoke (i64.load offset=24 (global.get $own)) (i32.const 3))))
    (call $free_boxed (local.get $promise))
    (call $free_boxed (local.get $reason)))

  (func (export "host_get_timezone_offset") (param i32 i32) (result i32) (i32.const 0))

  (func (export "clock_time_get") (param $clock i32) (param i64) (param $out i32) (result i32)
    (i64.store (local.get $out) (call $now (local.get $clock)))
    (i32.const 0))

  (func (export "random_get") (param $out i32) (param $count i32) (result i32)
    (call $random (local.get $out) (local.get $count))
    (i32.const 0)))
