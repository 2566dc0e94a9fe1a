$ARGS.named.secret, [inputs], $ENV, "ran " + $nonce
