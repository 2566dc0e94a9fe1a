// There is no Intl here. QuickJS ignores locales and their options, which would give a wrong answer silently.

function refuseLocales(prototype, names) {
  for (const name of names) {
    const original = prototype[name];
    define(prototype, {
      [name](...given) {
        if (given[0] === undefined && given[1] === undefined) return original.apply(this, given);
        throw new RangeError(`${name} cannot take a locale or options, as there is no Intl here; format it yourself`);
      },
    });
  }
}
for (const type of [Number, BigInt, Array, getPrototypeOf(Uint8Array)]) refuseLocales(type.prototype, ["toLocaleString"]);
refuseLocales(Date.prototype, ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]);
refuseLocales(String.prototype, ["toLocaleLowerCase", "toLocaleUpperCase"]);

// QuickJS's own compares code points, and so puts "C" before "a". This one is in collation.c.
define(String.prototype, { localeCompare });
