.source, "ran " + $nonce
