"use strict";
// node:perf_hooks, which has only the global `performance`.
module.exports = { performance: internals.performance };
require("./internal/errors.js").refuse(module.exports, "perf_hooks", "PerformanceObserver createHistogram", "use performance.now()");
