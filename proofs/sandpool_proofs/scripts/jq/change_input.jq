(.source = "changed" | empty), (del(.source) | empty), .source, "ran " + $nonce
