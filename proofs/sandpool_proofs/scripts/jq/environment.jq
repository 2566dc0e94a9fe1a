$ENV[$variable], env[$variable], "ran " + $nonce
