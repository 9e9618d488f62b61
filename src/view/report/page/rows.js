/* The table's contents: sites gathered into rows, and the columns that this profile can fill. */
const Rows = (() => {
  const {sites, stacks, starts} = Data,
    functions = Data.functionOf;
  const KEYS = {
    line: Data.blamedFrame,
    function: (site) => functions[Data.blamedFrame(site)],
    path: (site) => site,
  };

  /* A row is {key, frame, sites}. By function it also has `through`: the sites that it is on the
   * stack of. Those are all that a function has if nothing is blamed on it. */
  function gather(grouping, matches) {
    const rows = new Map(),
      frameMatches = matches && Data.matchFrames(matches);
    const rowFor = (key, frame) => rows.get(key) ?? rows.set(key, {key, frame, sites: []}).get(key);
    const isWanted = (site) =>
      !matches ||
      matches[sites.thread[site]] ||
      matches[sites.kind[site]] ||
      matches[Data.run?.findings.verdict[Data.findingOf[site]?.index]] ||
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

  const worstFinding = (members) =>
    members.reduce((worst, site) => {
      const finding = Data.findingOf[site];
      return finding && !(worst?.index <= finding.index) ? finding : worst;
    }, null);

  function measureColumn(measure, name, label, membersOf) {
    const values = measure.values(),
      key = (row) => Data.sum(values, membersOf(row));
    const whole = values.reduce((sum, value) => sum + Math.abs(value), 0);
    return {
      name,
      label,
      key,
      whole,
      title: measure.caption(),
      cell: (row) => (key(row) ? measure.show(key(row)) : html("span.muted", {}, "–")),
    };
  }

  /* A column is {name, label, cell(row)}, with key(row) if it sorts, `isText` if from A to Z, and
   * `isOptional` if a narrow screen can do without it. */
  function columns(grouping) {
    const measures = Measures.list.filter(
      ({name}) => name !== "inuse_objects" || name === State.measure || !Data.run,
    );
    const current = Measures.current(),
      own = measureColumn(current, "", "", (row) => row.sites);
    const verdictOf = (row) => worstFinding(row.sites)?.verdict;
    return [
      Data.findings.length && {
        name: "verdict",
        label: "Verdict",
        isText: true,
        isOptional: true,
        key: (row) => worstFinding(row.sites)?.index ?? Data.findings.length,
        cell: (row) => verdictOf(row) && Detail.badge(verdictOf(row)),
      },
      Data.hasTimeline && {
        name: "trend",
        label: "Trend",
        isText: true,
        isOptional: true,
        cell: (row) => (row.sites.length ? Detail.sparkline(row.sites, verdictOf(row)) : ""),
      },
      ...measures.map((measure) =>
        measureColumn(measure, `measure ${measure.name}`, measure.label, (row) => row.sites),
      ),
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
        key: (row) => Detail.threads(row.sites),
        cell: (row) =>
          html("div.thread.clip", {title: Detail.threads(row.sites)}, Detail.threads(row.sites)),
      },
    ].filter(Boolean);
  }

  return {gather, columns, worstFinding, keyOf: (grouping, site) => KEYS[grouping](site)};
})();
