"ran " + $nonce,
((now + $milliseconds / 1000) as $stop | until(now >= $stop; .) | "survived")
