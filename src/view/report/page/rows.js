/* The table's contents: sites gathered into rows, and the columns that this profile can fill. */
const Rows = (() => {
  const MOST_PARTS = 3;
  const functions = Data.functionOf;
  const KEYS = {
    line: Data.blamedFrame,
    function: (site) => functions[Data.blamedFrame(site)],
    path: (site) => site,
  };

  /* A row is {key, frame, sites}. By function it also has `through`: the sites that it is on the
   * stack of. Those are all that a function has if nothing is blamed on it. */
  function gather(grouping, filter) {
    const {sites, stacks, starts} = Data,
      rows = new Map(),
      query = Query.of(filter),
      frameMatches = query?.frames();
    const known = [],
      matches = (string) => (known[string] ??= query.has(Data.strings[string]));
    const rowFor = (key, frame) => rows.get(key) ?? rows.set(key, {key, frame, sites: []}).get(key);
    const isWanted = (site) =>
      !query ||
      matches(sites.thread[site]) ||
      matches(sites.kind[site]) ||
      Findings.partsOf([site]).some(
        ({finding: {index}}) =>
          matches(Data.run.findings.verdict[index]) || matches(Data.run.findings.reach[index]),
      ) ||
      Data.stackOf(site).some((frame) => frameMatches[frame]);
    for (let site = 0; site < Data.siteCount; site++) {
      if (!isWanted(site)) continue;
      rowFor(KEYS[grouping](site), Data.blamedFrame(site)).sites.push(site);
      for (let at = starts[site]; grouping === "function" && at < starts[site + 1]; at++) {
        const through = (rowFor(functions[stacks[at]], stacks[at]).through ??= []);
        if (through.at(-1) !== site) through.push(site);
      }
    }
    return [...rows.values()];
  }

  /* The site with most of the current measure comes first. */
  function membersOf(row) {
    const values = Measures.current().values();
    return [...(row.sites.length ? row.sites : row.through)].sort(
      (a, b) => Math.abs(values[b]) - Math.abs(values[a]),
    );
  }

  /* How the sites differ from the table's row for the line of `frame`, in a few words that go after
   * its name; "" if they do not. */
  function scopeOf(frame, sites) {
    const own = sites.filter((site) => Data.blamedFrame(site) === frame),
      others = new Set(sites.map(Data.blamedFrame)).size - 1;
    if (!own.length) return "with what it calls";
    if (others) return `with ${Format.plural(others, "other line")}`;
    const all = Data.pathCountOf(frame);
    return all > own.length ? `${Format.count(own.length)} of ${Format.count(all)} call paths` : "";
  }

  /* The row's bytes by verdict, as [verdict, bytes], worst first. One that holds nothing is listed
   * only if it is the worst. */
  function verdictsOf(row) {
    const sums = new Map();
    for (const {finding, bytes} of Findings.partsOf(row.sites))
      if (bytes >= 1 || !sums.size)
        sums.set(finding.verdict, (sums.get(finding.verdict) ?? 0) + bytes);
    return [...sums];
  }

  const mainVerdict = (row) => verdictsOf(row).sort((a, b) => b[1] - a[1])[0]?.[0];

  function verdictCell(row) {
    const parts = verdictsOf(row);
    if (parts.length < 2) return parts.map(([verdict]) => Detail.badge(verdict));
    const largest = parts.map(([, bytes]) => bytes).sort((a, b) => b - a);
    const shown = parts.filter(([, bytes], index) => !index || largest.indexOf(bytes) < MOST_PARTS);
    return html(
      "div.mixed",
      {title: "Live bytes at the end, by verdict"},
      shown.map(([verdict, bytes]) => [
        Detail.badge(verdict),
        html("span", {}, Format.bytes(bytes)),
      ]),
    );
  }

  function measureColumn(measure, name, label, sitesOf) {
    const values = measure.values(),
      key = (row) => Data.sum(values, sitesOf(row));
    const whole = values.reduce((sum, value) => sum + Math.abs(value), 0);
    const noise = (row) => measure.signed && measure.interval?.(sitesOf(row));
    return {
      name,
      label,
      key,
      whole,
      noise,
      title: measure.caption(),
      cell: (row) =>
        key(row)
          ? Noise.figure("span", measure.show(key(row)), measure.interval?.(sitesOf(row)))
          : html("span.muted", {}, "–"),
    };
  }

  /* A column is {name, label, cell(row)}, with key(row) if it sorts, `isText` if it is set to the
   * left, and `startsLow` if it sorts upwards at first. */
  function columns(grouping) {
    const {sites} = Data;
    const measures = Measures.list.filter(
      ({name}) =>
        name !== "inuse_objects" ||
        name === State.measure ||
        `measure ${name}` === State.sort ||
        !Data.run,
    );
    const current = Measures.current(),
      own = measureColumn(current, "", "", (row) => row.sites);
    return [
      Findings.list.length && {
        name: "verdict",
        label: "Verdict",
        isText: true,
        startsLow: true,
        key: (row) => Findings.worstOf(row.sites)?.index ?? Findings.list.length,
        cell: verdictCell,
      },
      Data.hasTimeline && {
        name: "trend",
        label: "Trend",
        isText: true,
        cell: (row) => Detail.sparkline(row.sites, mainVerdict(row)),
      },
      ...measures.map((measure) => ({
        ...measureColumn(measure, `measure ${measure.name}`, measure.label, (row) => row.sites),
        measure: measure.name,
      })),
      !Data.run &&
        !current.signed && {
          name: "share",
          label: "Share",
          title: own.title,
          cell: (row) => Format.percent(own.key(row), own.whole),
        },
      grouping === "function" &&
        measureColumn(current, "through", "With callees", (row) => row.through),
      sites.largest?.some(Boolean) && {
        name: "size",
        label: "Block size",
        key: (row) => Detail.largest(row.sites),
        cell: (row) => Detail.sizes(row.sites),
      },
      sites.lifetimes?.some((counts) => counts.length) && {
        name: "lifetime",
        label: "Lifetime",
        title: "Median lifetime of freed blocks",
        startsLow: true,
        key: (row) => Detail.medianLifetime(row.sites) + 1 || Detail.LIFETIMES.length + 1,
        cell: (row) => Detail.LIFETIMES[Detail.medianLifetime(row.sites)],
      },
      sites.thread.some(Boolean) && {
        name: "thread",
        label: "Thread",
        isText: true,
        startsLow: true,
        key: (row) => Detail.threads(row.sites),
        cell: (row) =>
          html("div.thread.clip", {title: Detail.threads(row.sites)}, Detail.threads(row.sites)),
      },
    ].filter(Boolean);
  }

  return {gather, columns, membersOf, scopeOf, keyOf: (grouping, site) => KEYS[grouping](site)};
})();
