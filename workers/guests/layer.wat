;; Finds what has changed in an engine's memory, as a patch, and applies such a patch.
;;
;; $shadow holds a copy of the engine's memory as it was at the last patch. Only this module names it, so a script cannot
;; reach it. A patch may come from anywhere, and it is read only here, where a bad one can do no more than trap.
;;
;; A patch is a series of records. Each has the address of a line of 64 bytes, 16 bits that say which of the line's
;; words follow, and those words. sandpool_workers/memory/layers.py has the layout of $shadow, which is:
;;   0 the next range to compare   4 the end of the ranges   8 the address of the engine's memory in the worker
;;   12 the patch's length   16 the heap's pages   20 the bytes compared   24 the job's limit in bytes
;;   64 the ranges, as the kernel lists them   0x10000 the patch   0x110000 the copy
(module
  (import "engine" "memory" (memory $heap 0))
  (import "io" "pages" (func $pages (result i32)))
  (memory $shadow (export "shadow") 17)

  (func $differing_words (param $at i32) (result i32)
    (i32x4.bitmask (i32x4.ne (v128.load $heap (local.get $at)) (v128.load $shadow offset=0x110000 (local.get $at)))))

  (func $min (param $a i32) (param $b i32) (result i32)
    (select (local.get $a) (local.get $b) (i32.lt_u (local.get $a) (local.get $b))))

  ;; Writes a line's record at $out, brings the copy up to date, and returns where the next record goes.
  (func $write_record (param $line i32) (param $out i32) (result i32)
    (local $words i32) (local $at i32) (local $word i32)
    (local.set $words
      (i32.or (i32.or (call $differing_words (local.get $line))
                      (i32.shl (call $differing_words (i32.add (local.get $line) (i32.const 16))) (i32.const 4)))
              (i32.or (i32.shl (call $differing_words (i32.add (local.get $line) (i32.const 32))) (i32.const 8))
                      (i32.shl (call $differing_words (i32.add (local.get $line) (i32.const 48))) (i32.const 12)))))
    (i32.store $shadow offset=0x10000 (local.get $out) (local.get $line))
    (i32.store16 $shadow offset=0x10004 (local.get $out) (local.get $words))
    (local.set $out (i32.add (local.get $out) (i32.const 6)))
    (loop $each_word
      (local.set $at (i32.add (local.get $line) (i32.shl (i32.ctz (local.get $words)) (i32.const 2))))
      (i32.store $shadow offset=0x110000 (local.get $at) (local.tee $word (i32.load $heap (local.get $at))))
      (i32.store $shadow offset=0x10000 (local.get $out) (local.get $word))
      (local.set $out (i32.add (local.get $out) (i32.const 4)))
      (br_if $each_word (local.tee $words (i32.and (local.get $words) (i32.sub (local.get $words) (i32.const 1))))))
    (local.get $out))

  ;; Compares the ranges until the patch is full. Called again, it goes on from there with a new patch.
  (func (export "make_patch")
    (local $range i32) (local $base i32) (local $limit i32) (local $line i32) (local $end i32) (local $out i32)
    (local.set $base (i32.load $shadow offset=8 (i32.const 0)))
    (i32.store $shadow offset=16 (i32.const 0) (call $pages))
    (local.set $limit (call $min (i32.shl (call $pages) (i32.const 16)) (i32.load $shadow offset=24 (i32.const 0))))
    (block $full
      (loop $each_range
        (br_if $full (i32.ge_u (local.tee $range (i32.load $shadow (i32.const 0))) (i32.load $shadow offset=4 (i32.const 0))))
        (local.set $line (i32.sub (i32.load $shadow (local.get $range)) (local.get $base)))
        (local.set $end (call $min (i32.sub (i32.load $shadow offset=8 (local.get $range)) (local.get $base)) (local.get $limit)))
        (block $range_done
          (loop $each_line
            (br_if $range_done (i32.ge_u (local.get $line) (local.get $end)))
            (if (v128.any_true
                  (v128.or
                    (v128.or (v128.xor (v128.load $heap (local.get $line)) (v128.load $shadow offset=0x110000 (local.get $line)))
                             (v128.xor (v128.load $heap offset=16 (local.get $line)) (v128.load $shadow offset=0x110010 (local.get $line))))
                    (v128.or (v128.xor (v128.load $heap offset=32 (local.get $line)) (v128.load $shadow offset=0x110020 (local.get $line)))
                             (v128.xor (v128.load $heap offset=48 (local.get $line)) (v128.load $shadow offset=0x110030 (local.get $line))))))
              (then
                (if (i32.gt_u (local.get $out) (i32.const 0xfff00))
                  (then (call $advance (local.get $range) (i32.add (local.get $line) (local.get $base))) (br $full)))
                (local.set $out (call $write_record (local.get $line) (local.get $out)))))
            (local.set $line (i32.add (local.get $line) (i32.const 64)))
            (br $each_line)))
        (call $advance (local.get $range) (i32.add (local.get $line) (local.get $base)))
        (i32.store $shadow (i32.const 0) (i32.add (local.get $range) (i32.const 24)))
        (br $each_range)))
    (i32.store $shadow offset=12 (i32.const 0) (local.get $out)))

  ;; Moves a range's start up to this address, and counts what lies before it as compared.
  (func $advance (param $range i32) (param $to i32)
    (i32.store $shadow offset=20 (i32.const 0)
      (i32.add (i32.load $shadow offset=20 (i32.const 0)) (i32.sub (local.get $to) (i32.load $shadow (local.get $range)))))
    (i32.store $shadow (local.get $range) (local.get $to)))

  ;; Applies the patch to the engine's memory and to the copy.
  (func (export "apply_patch")
    (local $in i32) (local $length i32) (local $line i32) (local $words i32) (local $at i32) (local $word i32)
    (local.set $length (i32.load $shadow offset=12 (i32.const 0)))
    (block $done
      (loop $each_record
        (br_if $done (i32.eq (local.get $in) (local.get $length)))
        (local.set $line (i32.load $shadow offset=0x10000 (local.get $in)))
        (local.set $words (i32.load16_u $shadow offset=0x10004 (local.get $in)))
        (local.set $in (i32.add (local.get $in) (i32.const 6)))
        (if (i32.or (i32.eqz (local.get $words))
                    (i32.gt_u (i32.add (local.get $in) (i32.shl (i32.popcnt (local.get $words)) (i32.const 2))) (local.get $length)))
          (then (unreachable)))
        (loop $each_word
          (local.set $at (i32.add (local.get $line) (i32.shl (i32.ctz (local.get $words)) (i32.const 2))))
          (i32.store $heap (local.get $at) (local.tee $word (i32.load $shadow offset=0x10000 (local.get $in))))
          (i32.store $shadow offset=0x110000 (local.get $at) (local.get $word))
          (local.set $in (i32.add (local.get $in) (i32.const 4)))
          (br_if $each_word (local.tee $words (i32.and (local.get $words) (i32.sub (local.get $words) (i32.const 1))))))
        (br $each_record)))))
