"ran " + $nonce, ("x" * $size | length)
