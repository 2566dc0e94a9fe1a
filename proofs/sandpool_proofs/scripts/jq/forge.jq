($forged | stderr | empty), "ran " + $nonce
