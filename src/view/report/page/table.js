/* The table: sorting, filtering, and a page of rows at a time. */
const Table = (() => {
  const PAGE = 40,
    MOST_SENTENCES = 4,
    CALLERS_SHOWN = 8,
    LETTER_WIDTH = 7.9,
    NAME_MARGIN = 40,
    LEAST_NAME_WIDTH = 230;
  const GROUPINGS = [
    ["line", "By line"],
    ["function", "By function"],
    ["path", "By call path"],
  ];
  const NAME_COLUMN = {
    name: "name",
    label: "Site",
    isText: true,
    startsLow: true,
    key: (row) => Data.frame(row.frame).name.toLowerCase(),
  };
  let limit, rows, columns, sorted;

  const classesOf = (column) =>
    [
      column.isText && "text",
      column === sorted && "sorted",
      ["verdict", "trend"].includes(column.name) && "glance",
      column.measure === State.measure && "current",
    ]
      .filter(Boolean)
      .join(".");
  const signOf = (column) => (Boolean(column.startsLow) === (State.order === "usual") ? 1 : -1);

  function sort() {
    columns = [NAME_COLUMN, ...Rows.columns(State.group)];
    sorted =
      columns.find(({name, key}) => key && name === State.sort) ??
      columns.find(({measure}) => measure === State.measure);
    const {key, whole, noise} = sorted,
      sign = signOf(sorted);
    const values = Measures.current().values();
    for (const row of rows) {
      row.rank = key(row);
      row.tie = Math.abs(Data.sum(values, row.through ?? row.sites));
      /* Noise and then zeros go last, or in a difference they would bury what shrank. */
      row.tier = whole > 0 && !row.rank ? 2 : noise?.(row)?.isNoise ? 1 : 0;
    }
    rows.sort(
      (a, b) =>
        a.tier - b.tier ||
        sign * ((a.rank > b.rank) - (a.rank < b.rank)) ||
        b.tie - a.tie ||
        a.key - b.key,
    );
  }

  const toggle = ({key}) =>
    State.change(
      State.row === key ? {row: -1, mark: ""} : {row: key, mark: `${State.group}.${key}`},
    );

  /* To sort by a measure is to choose it, for the flame graph too. */
  function sortBy(column) {
    const order = column === sorted && State.order === "usual" ? "reversed" : "usual";
    State.change(
      column.measure
        ? {measure: column.measure, sort: "", order, match: 0}
        : {sort: column.name, order},
    );
  }

  function heading(column) {
    return html(
      `th.${classesOf(column)}.${column.key ? "" : "unsortable"}`,
      {
        scope: "col",
        title: column.title,
        "aria-sort": column === sorted && (signOf(column) > 0 ? "ascending" : "descending"),
      },
      column.key
        ? html(
            "button.plain",
            {type: "button", "data-key": column.name, click: () => sortBy(column)},
            column.label,
          )
        : column.label,
    );
  }

  function callersOf(site) {
    const callers = Data.stackOf(site).subarray(Data.sites.blamed[site] + 1);
    const names = Array.from(callers.subarray(0, CALLERS_SHOWN), (frame) =>
      Names.brief(Data.frame(frame).name, 40),
    );
    if (callers.length > CALLERS_SHOWN) names.push("…");
    return names.map((name) => `← ${name}`).join(" ");
  }

  function nameCell(row, fold) {
    const {group} = State,
      frame = Data.frame(row.frame),
      [site] = row.sites;
    if (group === "function")
      frame.place = Format.basename((frame.fullPlace = frame.file || frame.module));
    const below = group === "line" ? frame.source : group === "path" && callersOf(site);
    return html(
      "td.text",
      {},
      Detail.title(row.key, frame, row.key === State.row, fold),
      below && html("code.source.clip", {title: below}, below),
    );
  }

  function cell(column, row) {
    const share =
      column === sorted && column.whole && !row.tier && Math.abs(row.rank) / column.whole;
    return html(
      `td.${classesOf(column)}.${share ? "share" : ""}`,
      {
        "data-label": column.label,
        style: share ? {"--share": `calc((100% - 16px) * ${share})`} : {},
      },
      column.cell(row),
    );
  }

  /* Rows are gathered anew by each filter, so a selection finds its own by key. */
  function selectedKey(group) {
    const {selection} = State;
    if (!selection) return null;
    if (group === "function") return Data.functionOf[selection.frame];
    return selection.row?.sites.length === 0 ? null : Rows.keyOf(group, selection.sites[0]);
  }

  /* A sentence for each finding that has a part of the row. */
  function sentences(row) {
    const parts = Findings.partsOf(row.sites).slice(0, MOST_SENTENCES);
    return parts.map(({finding, bytes}) => {
      const {name, place} = Data.frame(finding.frame),
        isMember = !row.sites.includes(finding.sites[0]) && finding.frame !== row.frame;
      const isWider = !isMember && finding.members.some(({site}) => !row.sites.includes(site));
      return html(
        "p.part",
        {},
        Detail.badge(finding.verdict),
        parts.length > 1 && [" ", html("b", {}, Format.bytes(bytes)), !isMember && ` at ${place}.`],
        isMember && [
          " Part of the finding at ",
          html("code", {}, Names.brief(name, 50)),
          ` ${place}.`,
        ],
        isWider && " This finding includes members that other rows list.",
        ` ${Data.strings[finding.evidence]}`,
      );
    });
  }

  function drawRow(row, isSelected, fold) {
    return [
      html(
        `tr.row.${isSelected ? "selected" : ""}`,
        {click: () => getSelection().isCollapsed && toggle(row)},
        nameCell(row, fold),
        columns.slice(1).map((column) => cell(column, row)),
      ),
      row.key === State.row &&
        html(
          "tr",
          {},
          html(
            "td.opened",
            {colspan: columns.length},
            Detail.panel(row.key, Rows.membersOf(row), sentences(row)),
          ),
        ),
    ];
  }

  /* A name that is too long for its column gets a line above the figures instead, and so does every
   * name if the figures leave little room. */
  function spreadLongNames() {
    const table = byId("rows");
    table.classList.remove("tight");
    const room = byId("table-head").firstChild.offsetWidth;
    table.classList.toggle("tight", room < LEAST_NAME_WIDTH);
    for (const row of table.querySelectorAll(".row")) {
      const width = LETTER_WIDTH * row.querySelector(".name").textContent.length + NAME_MARGIN;
      row.classList.toggle("long", room < Math.max(width, LEAST_NAME_WIDTH));
    }
  }

  function draw() {
    const key = selectedKey(State.group),
      shown = rows.slice(0, limit());
    const selected = key === null ? null : rows.find((row) => row.key === key);
    if (selected && !shown.includes(selected)) shown.push(selected);
    const fold = Names.folder(shown.map(({frame}) => Data.frame(frame).name));
    Dom.choice(byId("table-group"), GROUPINGS, State.group, (group) =>
      State.change({group, row: -1}),
    );
    Dom.set(byId("rows"), {style: {"--figures": columns.length - 1}});
    Dom.refill(byId("table-head"), columns.map(heading));
    Dom.refill(
      byId("table-body"),
      rows.length
        ? shown.map((row) => drawRow(row, row === selected, fold))
        : html("tr", {}, html("td.empty", {colspan: columns.length}, "No row matches the filter.")),
    );
    spreadLongNames();
    Dom.fill(byId("table-count"), Format.plural(rows.length, "row"));
    byId("table-noise").hidden = !byId("table-body").querySelector(".noise");
    Dom.more(byId("table-more"), limit(), rows.length);
  }

  function start(watch) {
    const ROW_FIELDS = ["group", "filter"],
      ORDER_FIELDS = [...ROW_FIELDS, "measure", "from", "to", "sort", "order"];
    Address.bind(byId("table-filter"), "filter");
    limit = Address.bindPages(byId("table-more"), "rowPages", PAGE, (index) =>
      byId("table-body").querySelectorAll(".row button")[index].focus(),
    );
    watch([...ORDER_FIELDS, "mark", "row", "rowPages", ...Detail.FIELDS], (touches) => {
      if (touches(ROW_FIELDS)) rows = Rows.gather(State.group, State.filter);
      if (touches(ORDER_FIELDS)) sort();
      draw();
    });
    Dom.onResize(byId("table"), () => Data.siteCount && spreadLongNames());
  }

  const find = () => byId("table-body").querySelector(".selected button");

  /* A function that nothing is blamed on has a row only among the functions. */
  function reveal() {
    const {row: marked} = State.selection,
      group = marked?.sites.length === 0 ? "function" : State.group,
      row = selectedKey(group);
    const isListed = Rows.gather(group, State.filter).some(({key}) => key === row);
    return {values: {group, row, filter: isListed ? State.filter : ""}, find};
  }

  const place = () =>
    find() && {control: find(), whole: byId("table-body").querySelector(".opened") ?? find()};

  return {
    start,
    reveal,
    place,
    sortedColumn: () => sorted.name,
    /* A table that is sorted by a measure follows the flame graph's. Any other order stays. */
    sortAfterMeasure: () => (sorted.measure ? {sort: "", order: "usual"} : {}),
  };
})();
