import "@nonce" as $canary {search: "@folder"};
$canary, "ran " + $nonce
