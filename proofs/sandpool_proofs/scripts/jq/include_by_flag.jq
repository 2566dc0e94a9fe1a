include "@nonce";
secret, "ran " + $nonce
