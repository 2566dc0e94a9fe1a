"""Run untrusted JavaScript, jq and Python over text and data, in killable WebAssembly workers."""
