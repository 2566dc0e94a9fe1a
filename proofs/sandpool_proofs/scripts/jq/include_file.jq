include "@nonce" {search: "@folder"};
secret, "ran " + $nonce
