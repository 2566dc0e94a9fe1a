., $ARGS.named.canary, "ran " + $nonce
