/* Numbers for people, spelt as util/readable.c spells them. */
const Format = (() => {
  const SECONDS = new Map([
    ["nanoseconds", 1e-9],
    ["ns", 1e-9],
    ["microseconds", 1e-6],
    ["us", 1e-6],
    ["milliseconds", 1e-3],
    ["ms", 1e-3],
    ["seconds", 1],
    ["s", 1],
  ]);
  const TIMES = [
    [172800, 86400, "d"],
    [7200, 3600, "h"],
    [120, 60, "min"],
    [0.9995, 1, "s"],
    [0.9995e-3, 1e-3, "ms"],
    [0.9995e-6, 1e-6, "µs"],
    [0, 1e-9, "ns"],
  ];
  const SIZES = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const grouping = new Intl.NumberFormat("en-US");

  const digits = (n) => n.toFixed(Math.abs(n) < 9.995 ? 2 : Math.abs(n) < 99.95 ? 1 : 0);
  const count = (n) => grouping.format(Math.round(n) + 0);

  function bytes(n) {
    let unit = 0;
    for (; Math.abs(n) >= 1023.5 && unit + 1 < SIZES.length; unit++) n /= 1024;
    return `${unit ? digits(n) : Math.round(n)} ${SIZES[unit]}`;
  }

  function seconds(n) {
    if (!n) return "0 s";
    const [, size, name] = TIMES.find(([from]) => Math.abs(n) >= from);
    return `${digits(n / size)} ${name}`;
  }

  function value(n, unit) {
    if (unit === "bytes") return bytes(n);
    return SECONDS.has(unit) ? seconds(n * SECONDS.get(unit)) : count(n);
  }

  function percent(part, whole) {
    const share = whole ? (100 * part) / whole : 0;
    return share && Math.abs(share) < 0.05 ? "<0.1%" : `${share.toFixed(1)}%`;
  }

  return {
    count,
    bytes,
    seconds,
    value,
    percent,
    change: (n, unit = "bytes") => (n > 0 ? "+" : "") + value(n, unit),
    /* Rates and averages can be a fraction of a byte. */
    fineBytes: (n) => (n && Math.abs(n) < 10 ? `${+n.toPrecision(2)} B` : bytes(n)),
    plural: (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`,
    isKnown: (unit) => ["", "count", "bytes"].includes(unit) || SECONDS.has(unit),
    shorten: (text, most) =>
      text.length > most ? `${[...text].slice(0, most - 1).join("")}…` : text,
    basename: (path) => path.slice(path.lastIndexOf("/") + 1),
    /* "2.00 MiB" is "2 MiB" on an axis. */
    round: (text) => text.replace(/^[\d.]+/, Number),
  };
})();
