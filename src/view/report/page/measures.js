/* The values that a site of the open profile has. Each is {name, label, unit, signed, caption(),
 * values(), show(value)}. One that sampling blurs also has interval(sites), which gives
 * {low, high, isNoise} or null. For `sites`, null is the whole heap. */
const Measures = (() => {
  const HEAP = new Map([
    ["inuse_space", ["Live", "Live bytes"]],
    ["difference", ["Difference"]],
    ["lost_space", ["Lost", "Bytes that nothing pointed to at the last scan"]],
    ["peak_space", ["Peak", "Live bytes at the heap's peak"]],
    ["alloc_space", ["Allocated", "Allocated bytes (freed or not)"]],
    ["alloc_objects", ["Allocations", "Allocations"]],
    ["short_lived", ["Short-lived", "Blocks freed within a millisecond"]],
    ["inuse_objects", ["Live blocks", "Live blocks"]],
  ]);
  const CHANGES = {growth: "Growth", shrinkage: "Shrinkage", both: "Change"};

  const moment = (letter, index) => `${letter} (${Data.momentTime(index)})`;
  const inWords = (name) => name.replace(/_space$/, " bytes").replace(/_(objects|\d+)$/, " $1");
  const titled = (name) =>
    name === "cpu" ? "CPU" : inWords(name.charAt(0).toUpperCase() + name.slice(1));
  const untitled = (text) => text.replace(/^[A-Z](?![A-Z])/, (letter) => letter.toLowerCase());

  function stored({name, unit, values, variances}) {
    let [label, caption] = HEAP.get(name) ?? [
      titled(name),
      titled(name) + (Format.isKnown(unit) ? "" : ` (${unit})`),
    ];
    if (name === "inuse_objects" && Data.hasTimeline) caption += " in the last snapshot";
    const change = CHANGES[Data.change];
    if (change) {
      label = name === "inuse_space" ? change : `${change} in ${untitled(label)}`;
      caption = `${change} in ${untitled(caption)}`;
    }
    const signed = Data.change === "both" || values.some((value) => value < 0);
    const interval = variances && ((sites) => Noise.ofSum(sites, values, variances));
    return {name, label, unit, signed, interval, caption: () => caption, values: () => values};
  }

  const live = {
    name: "inuse_space",
    label: "Live",
    unit: "bytes",
    caption: () => (Data.hasTimeline ? `Live bytes at ${moment("B", State.to)}` : "Live bytes"),
    values: () => Data.liveAt(State.to),
    interval: (sites) => Noise.ofLive(sites, State.to),
  };

  const difference = {
    name: "difference",
    label: "Difference",
    unit: "bytes",
    signed: true,
    caption: () =>
      `Change in live bytes from ${moment("A", State.from)} to ${moment("B", State.to)}`,
    values() {
      const before = Data.liveAt(State.from);
      return Data.liveAt(State.to).map((after, site) => after - before[site]);
    },
    interval: (sites) =>
      sites ? Noise.of(sites, State.from, State.to) : Noise.ofAll(State.from, State.to),
  };

  function open() {
    const order = [...HEAP.keys()];
    const rank = ({name}) => (HEAP.has(name) ? order.indexOf(name) : order.length);
    measures.list = [...Data.measures.map(stored), Data.run && live, Data.hasTimeline && difference]
      .filter(Boolean)
      .sort((a, b) => rank(a) - rank(b));
    for (const measure of measures.list)
      measure.show = (value) =>
        (measure.signed ? Format.change : Format.value)(value, measure.unit);
  }

  const named = (name) => measures.list.find((measure) => measure.name === name);
  const measures = {list: [], open, named, untitled, current: () => named(State.measure)};
  return measures;
})();
