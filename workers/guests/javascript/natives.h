// The functions in C that the prelude can call, each with its number of parameters. An entry is all that one needs,
// besides its `NATIVE(name) { ... }` in any C file here. The prelude sees it under the same name.

// job.c
ENTRY(put, 2)
ENTRY(get, 1)
ENTRY(wait, 1)
ENTRY(clock, 0)
ENTRY(uniform, 0)
ENTRY(fillRandom, 1)
ENTRY(exitJob, 1)
ENTRY(memoryInUse, 0)

// encoding.c
ENTRY(encodeUtf8, 1)
ENTRY(decodeUtf8, 2)
ENTRY(unfinishedUtf8, 1)

// bytes.c
ENTRY(decodeLatin1, 2)
ENTRY(decodeUtf16, 1)
ENTRY(encodeUtf16, 1)
ENTRY(compareBytes, 2)
ENTRY(findBytes, 3)

// digest.c
ENTRY(digestStart, 1)
ENTRY(digestUpdate, 2)
ENTRY(digestResult, 1)

// class_name.c
ENTRY(className, 1)

// collator.c
ENTRY(collate, 3)
ENTRY(localeCompare, 1)
ENTRY(setCompareInLocale, 1)

// engine.c
ENTRY(hasPrinted, 0)
ENTRY(drain, 0)
ENTRY(keepMemory, 1)
ENTRY(unwind, 0)

// modules.c
ENTRY(compileJob, 2)
ENTRY(compileScript, 2)
ENTRY(compileModule, 2)
ENTRY(runCompiled, 1)
ENTRY(syntheticModule, 2)
ENTRY(answerRequest, 3)
ENTRY(moduleState, 1)
ENTRY(moduleNamespace, 1)
ENTRY(callerFile, 0)

// cells.c
ENTRY(beginCell, 0)
ENTRY(endCell, 1)
ENTRY(forgetGlobal, 1)

// json.c
ENTRY(skipPlainData, 1)

// library.c
ENTRY(libraryBytes, 1)
ENTRY(libraryText, 1)
ENTRY(libraryModule, 1)

// files.c
ENTRY(fsOpen, 2)
ENTRY(fsClose, 1)
ENTRY(fsTruncate, 2)
ENTRY(fsRead, 3)
ENTRY(fsWrite, 3)
ENTRY(fsStat, 1)
ENTRY(fsSetModified, 2)
ENTRY(fsList, 1)
ENTRY(fsMkdir, 1)
ENTRY(fsRemove, 2)
ENTRY(fsRename, 2)
ENTRY(fsChdir, 1)
ENTRY(fsCwd, 0)
ENTRY(missingFileAdvice, 0)
