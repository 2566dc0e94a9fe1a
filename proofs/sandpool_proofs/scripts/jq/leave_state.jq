def left: $secret;
(left | empty), "ran " + $nonce
