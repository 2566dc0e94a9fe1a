;; What all engines share: capped output, and a bounded heap.
;;
;; $buffer is the worker's shared mapping (sandpool_workers/wire/buffer.py has its layout). Writing there needs no call to
;; the host, and what was written survives a kill. An instruction names its memory statically, and only this module
;; names $buffer, so even an engine whose own memory is corrupted cannot get around the cap.
(module
  (import "engine" "memory" (memory $heap 0))
  (memory $buffer (export "buffer") 1)

  ;; The heap's size as the engine's allocator sees it. The real memory never shrinks, but this is restored after a job.
  (global $pages (mut i32) (i32.const 0))

  (func $note (export "note") (param $flag i32)
    (i32.store $buffer offset=32 (i32.const 0) (i32.or (i32.load $buffer offset=32 (i32.const 0)) (local.get $flag))))

  ;; When the job started, in seconds on the monotonic clock that the script sees.
  (func (export "started") (result f64) (f64.load $buffer offset=56 (i32.const 0)))

  (func $length (export "length") (param $channel i32) (result i32)
    (i32.load $buffer offset=4 (i32.shl (local.get $channel) (i32.const 2))))

  (func $append (param $channel i32) (param $base i32) (param $from i32) (param $count i32)
    (local $length i32)
    (local.set $length (call $length (local.get $channel)))
    (memory.copy $buffer $heap (i32.add (local.get $base) (local.get $length)) (local.get $from) (local.get $count))
    ;; The length comes last, so that it never covers bytes which a kill left unwritten.
    (i32.store $buffer offset=4 (i32.shl (local.get $channel) (i32.const 2))
      (i32.add (local.get $length) (local.get $count))))

  ;; What is left of the cap, which channels 1 to 4 share.
  (func $room (export "room") (result i32)
    (i32.sub (i32.load $buffer offset=40 (i32.const 0))
      (i32.add (i32.add (call $length (i32.const 1)) (call $length (i32.const 2)))
               (i32.add (call $length (i32.const 3)) (call $length (i32.const 4))))))

  ;; Appends to a channel that has a room of its own. What does not fit is dropped.
  (func $append_within (param $channel i32) (param $base i32) (param $size i32) (param $from i32) (param $count i32)
    (if (i32.le_u (local.get $count) (i32.sub (local.get $size) (call $length (local.get $channel))))
      (then (call $append (local.get $channel) (local.get $base) (local.get $from) (local.get $count)))))

  ;; Channels: 1 stdout, 2 stderr, 3 the value, 4 files, 5 the report of what went wrong, 6 the list of files.
  (func (export "write") (param $channel i32) (param $from i32) (param $count i32)
    (local $room i32) (local $base i32)
    (if (i32.eq (local.get $channel) (i32.const 5))
      (then (return (call $append_within (i32.const 5) (i32.const 128) (i32.const 65408) (local.get $from) (local.get $count)))))
    (if (i32.eq (local.get $channel) (i32.const 6))
      (then (return (call $append_within (i32.const 6) (i32.const 0x10000) (i32.const 0x40000) (local.get $from) (local.get $count)))))
    (if (i32.gt_u (i32.sub (local.get $channel) (i32.const 1)) (i32.const 3)) (then (unreachable)))
    (local.set $room (call $room))
    (local.set $base (i32.add (i32.const 0x50000)
      (i32.mul (i32.load $buffer offset=48 (i32.const 0)) (i32.sub (local.get $channel) (i32.const 1)))))
    (if (i32.le_u (local.get $count) (local.get $room))
      (then (return (call $append (local.get $channel) (local.get $base) (local.get $from) (local.get $count)))))
    (if (i32.eq (local.get $channel) (i32.const 3))
      (then (return (call $note (i32.const 2))))) ;; VALUE_TOO_LARGE
    (call $append (local.get $channel) (local.get $base) (local.get $from) (local.get $room))
    (call $note (i32.const 1)) ;; OVERFLOWED
    ;; A trap, unlike an exception, is beyond the script's reach.
    (unreachable))

  ;; Notes that so many bytes of records are done, and how long stdout is. It is one store, so a kill cannot split it.
  (func (export "mark") (param $done i32)
    (i64.store $buffer offset=72 (i32.const 0)
      (i64.or (i64.extend_i32_u (local.get $done)) (i64.shl (i64.extend_i32_u (call $length (i32.const 1))) (i64.const 32)))))

  (func (export "exit") (param $code i32)
    (i32.store $buffer offset=36 (i32.const 0) (local.get $code))
    (call $note (i32.const 8)) ;; EXITED
    (unreachable))

  ;; The build turns every memory.size and memory.grow of an engine into these two.
  (func (export "pages") (result i32) (global.get $pages))

  (func (export "grow") (param $more i32) (result i32)
    (local $before i32)
    (local.set $before (global.get $pages))
    (if (i32.gt_u (local.get $more) (i32.sub (i32.load $buffer offset=44 (i32.const 0)) (local.get $before)))
      (then
        (call $note (i32.const 4)) ;; MEMORY_REFUSED
        (return (i32.const -1))))
    (global.set $pages (i32.add (local.get $before) (local.get $more)))
    ;; The heap never shrinks, so this is the job's peak, which the coordinator can read even after a kill.
    (i32.store $buffer offset=96 (i32.const 0) (global.get $pages))
    (local.get $before)))
