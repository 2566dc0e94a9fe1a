"""One module for each table of docs/performance.md. Each has `measure(languages, effort) -> Table`."""
