// Intl, and the methods that take a locale. QuickJS has no Intl, and its own methods ignore their arguments.
// The work is done by the modules in library/intl, each of which is loaded at its first use.

defineLazily(globalThis, { Intl: () => fromLibrary("intl/index.js") });

// Replaces methods by the functions of the same names in a module, which take `this` as their first argument.
function defineLocaleMethods(prototype, module, names) {
  for (const name of names) {
    define(prototype, {
      [name](locales = undefined, options = undefined) {
        return fromLibrary(module)[name](this, locales, options, prototype);
      },
    });
  }
}
defineLocaleMethods(Number.prototype, "intl/number_format.js", ["toLocaleString"]);
defineLocaleMethods(BigInt.prototype, "intl/number_format.js", ["toLocaleString"]);
defineLocaleMethods(Date.prototype, "intl/date_time_format.js", ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]);
defineLocaleMethods(String.prototype, "intl/letter_case.js", ["toLocaleLowerCase", "toLocaleUpperCase"]);

// QuickJS's own does not pass the arguments on to the items.
for (const type of [Array, getPrototypeOf(Uint8Array)]) {
  define(type.prototype, {
    toLocaleString(locales = undefined, options = undefined) {
      return Array.from(this, (item) => (item === undefined || item === null ? "" : `${item.toLocaleString(locales, options)}`)).join();
    },
  });
}

// QuickJS's own compares code points, and so puts "C" before "a". This one is in collator.c.
define(String.prototype, { localeCompare });
setCompareInLocale(function (other, locales, options) {
  return fromLibrary("intl/collator.js").collatorFor(locales, options).compare(this, other);
});

// Node ends these with the name of the time zone, and QuickJS does not.
for (const name of ["toString", "toTimeString"]) {
  const withoutZone = method(Date.prototype[name]);
  define(Date.prototype, {
    [name]() {
      const text = withoutZone(this);
      return text === "Invalid Date" ? text : `${text} (Coordinated Universal Time)`;
    },
  });
}
