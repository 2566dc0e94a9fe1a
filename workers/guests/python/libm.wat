;; Corrects the functions of musl's maths library that give a wrong answer. Each export replaces the function of the
;; same name for CPython and for SQLite.
(module
  (import "libc.so" "acosh" (func $acosh (param f64) (result f64)))
  (import "libc.so" "fma" (func $fma (param f64 f64 f64) (result f64)))

  ;; acosh is undefined below 1. musl leaves that to its formula, where rounding turns some negative arguments, such as
  ;; -100000, into a finite result.
  (func (export "acosh") (param $x f64) (result f64)
    (if (result f64) (f64.lt (local.get $x) (f64.const 1))
      (then (f64.const nan))
      (else (call $acosh (local.get $x)))))

  ;; With a zero addend, musl rounds the product before adding, so a negative product that underflows loses its sign.
  ;; When neither factor is zero, the rounded product alone is the right answer.
  (func (export "fma") (param $x f64) (param $y f64) (param $z f64) (result f64)
    (if (result f64)
      (i32.and (f64.eq (local.get $z) (f64.const 0))
        (i32.and (f64.ne (local.get $x) (f64.const 0)) (f64.ne (local.get $y) (f64.const 0))))
      (then (f64.mul (local.get $x) (local.get $y)))
      (else (call $fma (local.get $x) (local.get $y) (local.get $z))))))
