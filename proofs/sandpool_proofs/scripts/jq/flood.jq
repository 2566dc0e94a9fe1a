"ran " + $nonce,
(range($turns) | try ("x" * 97 | if $stream == "stdout" then . else stderr | empty end) catch empty)
