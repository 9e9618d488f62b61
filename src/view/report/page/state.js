/* What the views share: the measure shown, the two moments, and the selected sites. */
const State = (() => {
  const listeners = [];
  const state = {
    measure: Data.firstMeasure,
    from: 0,
    to: Data.run?.end || Math.max(0, Data.momentCount - 1),
    selection: null /* {sites, frame, finding}; the site that matters most comes first. */,

    /* Calls `listener` after a change to any of the fields named. */
    watch: (fields, listener) => listeners.push({fields, listener}),

    change(changes) {
      const changed = Object.keys(changes).filter((field) => state[field] !== changes[field]);
      Object.assign(state, changes);
      for (const {fields, listener} of listeners)
        if (fields.some((field) => changed.includes(field))) listener(changed);
    },

    selectFinding: (finding) =>
      state.change({selection: {sites: finding.sites, frame: finding.frame, finding}}),
  };
  return state;
})();

/* The values that a site has. Each is {name, label, unit, caption(), values(), show(value)}. */
const Measures = (() => {
  const moment = (letter, index) => `${letter} (${Data.momentTime(index)})`;
  const HEAP = new Map([
    ["inuse_space", ["Live", "Live bytes"]],
    ["difference", ["Difference"]],
    ["peak_space", ["Peak", "Live bytes at the heap's peak"]],
    ["alloc_space", ["Allocated", "Bytes allocated, freed or not"]],
    ["alloc_objects", ["Allocations", "Number of allocations"]],
    ["short_lived", ["Short-lived", "Blocks freed within a millisecond"]],
    [
      "inuse_objects",
      ["Live blocks", Data.hasTimeline ? "Live blocks in the last snapshot" : "Live blocks"],
    ],
  ]);

  const titled = (name) => (name === "cpu" ? "CPU" : name.charAt(0).toUpperCase() + name.slice(1));
  const list = Data.measures.map(({name, unit, values}) => {
    const [label, caption] = HEAP.get(name) ?? [
      titled(name),
      titled(name) + (Format.isKnown(unit) ? "" : ` (${unit})`),
    ];
    return {
      name,
      label,
      unit,
      signed: values.some((value) => value < 0),
      caption: () => caption,
      values: () => values,
    };
  });

  if (Data.run) {
    list.push({
      name: "inuse_space",
      label: "Live",
      unit: "bytes",
      caption: () => (Data.hasTimeline ? `Live bytes at ${moment("B", State.to)}` : "Live bytes"),
      values: () => Data.liveAt(State.to),
    });
  }
  if (Data.hasTimeline) {
    list.push({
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
    });
  }

  const order = [...HEAP.keys()];
  const rank = ({name}) => (HEAP.has(name) ? order.indexOf(name) : order.length);
  list.sort((a, b) => rank(a) - rank(b));
  for (const measure of list)
    measure.show = (value) => (measure.signed ? Format.change : Format.value)(value, measure.unit);

  const named = (name) => list.find((measure) => measure.name === name);
  return {list, named, current: () => named(State.measure)};
})();
