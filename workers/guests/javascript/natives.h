// The functions in C that the prelude can call, each with its number of parameters. An entry is all that one needs,
// besides its `NATIVE(name) { ... }` in any C file here. The prelude sees it under the same name.
ENTRY(put, 2)
ENTRY(get, 1)
ENTRY(wait, 1)
ENTRY(clock, 0)
ENTRY(uniform, 0)
ENTRY(encodeUtf8, 1)
ENTRY(decodeUtf8, 2)
ENTRY(unfinishedUtf8, 1)
ENTRY(className, 1)
ENTRY(localeCompare, 1)
ENTRY(evaluate, 1)
ENTRY(drain, 0)
