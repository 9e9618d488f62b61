/* All that the reader has chosen. A view draws itself from these fields and changes only them, so
 * that the page's address, which holds them, brings the same view back. */
const State = (() => {
  const count = (limit) => (text) => (/^\d+$/.test(text) && +text < limit() ? +text : undefined);
  const oneOf =
    (...words) =>
    (text) =>
      words.find((word) => word === text);
  const like = (pattern) => (text) => (pattern.test(text) ? text : undefined);
  const any = (text) => text;
  const numbers = like(/^[\d.]*$/);
  const treeAddress = like(/^(\d+(\.\d+){1,3})?$/); /* See Tree.addressOf. */
  const natural = count(() => Infinity);
  const frameNumber = count(() => Data.functionOf.length);
  const moment = count(() => Data.momentCount);

  /* Each field has an initial value, `first`, and `read` to parse it from the address, which gives
   * undefined for what this profile cannot show. One that `lasts` is kept across processes. One
   * that `follows` others returns to its first value when any of those changes. */
  const FIELDS = {
    process: {
      first: () => Data.processKeys[0],
      read: (text) => Data.processKeys.find((key) => key === text),
    },
    processes: {first: "", read: any, lasts: true} /* The list's filter. */,
    rank: {first: "worst", read: oneOf("worst", "largest", "started"), lasts: true},
    processPages: {first: 1, read: natural, lasts: true},
    warnings: {first: "few", read: oneOf("all")},
    measure: {
      first: () => (Measures.named(Data.firstMeasure) ?? Measures.list[0])?.name ?? "",
      read: (text) => Measures.named(text)?.name,
      lasts: true,
    },
    from: {first: 0, read: moment},
    to: {first: () => Data.run?.end || Math.max(0, Data.momentCount - 1), read: moment},
    rss: {first: "on", read: oneOf("off"), lasts: true},
    /* A finding, or a row of the table. */
    mark: {first: "", read: like(/^(verdict|line|function|path)\.\d+$/)},

    verdicts: {
      first: "overview",
      read: (text) =>
        text === "all" || Findings.list.some(({verdict}) => verdict === text) ? text : undefined,
    },
    open: {
      first: () => (["leak", "growing"].includes(Findings.list[0]?.verdict) ? "0" : ""),
      read: numbers,
    },
    verdictPages: {first: 1, read: natural, follows: ["verdicts"]},
    members: {first: "", read: numbers} /* The findings that list all of theirs. */,
    paths: {first: "", read: numbers} /* The sites that verdicts and rows have been stepped to. */,
    stacks: {first: "", read: numbers} /* The sites that show all their frames. */,

    direction: {first: "callees", read: oneOf("callers"), lasts: true},
    frames: {
      first: "all",
      read: (text) => (Data.hasPython ? oneOf("python")(text) : undefined),
      lasts: true,
    },
    pivot: {first: -1, read: frameNumber},
    zoom: {first: "", read: treeAddress},
    /* The chosen frame, if that is not the zoomed one or the current match. */
    frame: {
      first: "auto",
      read: treeAddress,
      follows: ["measure", "from", "to", "direction", "frames", "pivot", "zoom", "match"],
    },
    search: {first: "", read: any, lasts: true},
    match: {first: 0, read: natural} /* From 1. */,

    group: {
      first: () => (Data.run ? "line" : "function"),
      read: oneOf("line", "function", "path"),
      lasts: true,
    },
    sort: {first: "", read: any, lasts: true} /* A column; by default that of the measure. */,
    order: {first: "usual", read: oneOf("reversed"), lasts: true},
    filter: {first: "", read: any, lasts: true},
    row: {first: -1, read: natural} /* The one that is open. */,
    rowPages: {first: 1, read: natural, follows: ["group", "filter"]},
  };
  const names = Object.keys(FIELDS),
    listeners = [];

  function firstOf(name) {
    const {first} = FIELDS[name];
    return typeof first === "function" ? first() : first;
  }

  /* The marked sites, as {sites, frame, finding}, or null. The site that matters most is first. */
  function findSelection() {
    const [kind, key] = state.mark.split(".");
    if (kind === "verdict") {
      const finding = Findings.list[key];
      return finding ? {sites: finding.sites, frame: finding.frame, finding} : null;
    }
    const rowIn = (filter) => Rows.gather(kind, filter).find((row) => row.key === +key);
    const row = kind && (rowIn(state.filter) ?? rowIn(""));
    if (!row) return null;
    return {
      sites: Rows.membersOf(row),
      frame: row.frame,
      finding: Findings.worstOf(row.sites),
      row,
    };
  }

  function apply(values) {
    const changed = Object.keys(values).filter((name) => state[name] !== values[name]);
    Object.assign(state, values);
    const touches = (fields) => ["process", ...fields].some((name) => changed.includes(name));
    /* The filter decides which sites a row has, and the measure which of them is first. */
    const row = state.selection?.row;
    if (row && touches(["filter"])) changed.push("mark");
    if (touches(["mark"])) state.selection = findSelection();
    else if (row && touches(["measure", "from", "to"])) state.selection.sites = Rows.membersOf(row);
    for (const {fields, listener} of listeners) if (touches(fields)) listener(touches);
    return changed;
  }

  function withFollowers(values) {
    const changes = (name) => name in values && values[name] !== state[name];
    const followers = names.filter((name) => FIELDS[name].follows?.some(changes));
    return {...state.firstOf(...followers), ...values};
  }

  /* Sets every field from its text in `parameters`, a URLSearchParams, or to its first value. */
  function restore(parameters) {
    const read = (name) =>
      (parameters.has(name) ? FIELDS[name].read(parameters.get(name)) : undefined) ?? firstOf(name);
    if (read("process") !== state.process) {
      Data.open(Data.processKeys.indexOf(read("process")));
      Findings.open();
      Measures.open();
    }
    const values = Object.fromEntries(names.map((name) => [name, read(name)]));
    if (values.from > values.to) [values.from, values.to] = [values.to, values.from];
    apply(values);
  }

  const parametersOf = (chosen) =>
    new URLSearchParams(
      chosen.filter((name) => state[name] !== firstOf(name)).map((name) => [name, state[name]]),
    );

  const state = {
    selection: null,
    lasting: names.filter((name) => FIELDS[name].lasts),
    restore,
    firstOf: (...chosen) => Object.fromEntries(chosen.map((name) => [name, firstOf(name)])),
    parameters: () => parametersOf(names),

    /* Those that would open another process. */
    parametersFor(process) {
      const parameters = parametersOf(state.lasting);
      return new URLSearchParams([["process", process], ...parameters]);
    },

    /* Calls `listener` when another process is opened, and after a change to any of the fields. It
     * is given a function that asks the same about other fields. */
    watch: (fields, listener) => listeners.push({fields, listener}),

    /* Any field but `process`. */
    change: (values) => Address.record(() => apply(withFollowers(values))),

    /* For a field that is a list of numbers: those, and the change that adds some and drops some. */
    listed: (name) => state[name].split(".").filter(Boolean).map(Number),
    listing(name, added, dropped = []) {
      const kept = state.listed(name).filter((number) => !dropped.includes(number));
      return {[name]: [...new Set([...kept, ...added])].join(".")};
    },

    markFinding: (finding) => ({mark: `verdict.${finding.index}`}),
  };
  return state;
})();
