/* The table: sorting, filtering, and a page of rows at a time. */
const Table = (() => {
  const PAGE = 40;
  const GROUPINGS = [
    ["line", "By line"],
    ["function", "By function"],
    ["path", "By call path"],
  ];
  const NAME_COLUMN = {
    name: "name",
    label: "Site",
    isText: true,
    key: (row) => Data.frame(row.frame).name.toLowerCase(),
  };
  let grouping = Data.run ? "line" : "function",
    limit = PAGE;
  let order,
    rows,
    columns,
    openKey = null;

  const sortByMeasure = () => {
    order = {name: `measure ${State.measure}`, sign: -1};
  };
  const classesOf = (column) =>
    `${column.isText ? "text" : ""}.${column.isOptional ? "optional" : ""}`;
  const membersOf = (row) => (row.sites.length ? row.sites : row.through);

  function sort() {
    columns = [NAME_COLUMN, ...Rows.columns(grouping)];
    if (!columns.some(({name}) => name === order.name)) sortByMeasure();
    const {key, whole} = columns.find(({name}) => name === order.name);
    const values = Measures.current().values();
    for (const row of rows)
      [row.rank, row.tie] = [key(row), Math.abs(Data.sum(values, row.through ?? row.sites))];
    /* Zeros go last, or in a difference they would bury what shrank. */
    const isZero = (row) => whole > 0 && !row.rank;
    rows.sort(
      (a, b) =>
        isZero(a) - isZero(b) ||
        order.sign * ((a.rank > b.rank) - (a.rank < b.rank)) ||
        b.tie - a.tie ||
        a.key - b.key,
    );
    draw();
  }

  function gather() {
    rows = Rows.gather(grouping, Data.matchStrings(byId("table-filter").value));
    limit = PAGE;
    sort();
  }

  function heaviestFirst(members) {
    const values = Measures.current().values();
    return [...members].sort((a, b) => Math.abs(values[b]) - Math.abs(values[a]));
  }

  function toggle(row) {
    const sites = heaviestFirst(membersOf(row));
    openKey = openKey === row.key ? null : row.key;
    const finding = row.sites.length ? Rows.worstFinding(sites) : null;
    State.change({selection: openKey === null ? null : {sites, frame: row.frame, finding, row}});
  }

  function heading(column) {
    const isSorted = column.name === order.name;
    const click = () => {
      order = {
        name: column.name,
        sign: isSorted ? -order.sign : column.isText || column.startsLow ? 1 : -1,
      };
      sort();
    };
    return html(
      `th.${classesOf(column)}`,
      {
        scope: "col",
        title: column.title,
        "aria-sort": isSorted && (order.sign > 0 ? "ascending" : "descending"),
      },
      column.key
        ? html("button.plain", {type: "button", "data-key": column.name, click}, column.label)
        : column.label,
    );
  }

  function nameCell(row) {
    const frame = Data.frame(row.frame),
      [site] = row.sites;
    if (grouping === "function")
      frame.place = Format.basename((frame.fullPlace = frame.file || frame.module));
    const first = grouping === "path" && Data.sites.blamed[site] + 1;
    const below =
      grouping === "line"
        ? frame.source
        : first &&
          Array.from(
            Data.stackOf(site).subarray(first, first + 8),
            (caller) => `← ${Data.frame(caller).name}`,
          ).join(" ");
    return html(
      "td.text",
      {},
      Detail.title(row.key, frame, row.key === openKey),
      below && html("code.source.clip", {title: below}, below),
    );
  }

  function cell(column, row) {
    const share = column.name === order.name && column.whole && Math.abs(row.rank) / column.whole;
    return html(
      `td.${classesOf(column)}.${share ? "share" : ""}`,
      {style: share ? {"--share": `calc((100% - 16px) * ${share})`} : {}},
      column.cell(row),
    );
  }

  /* Rows are gathered anew by each filter, so a selection finds its own by key. */
  function selectedKey() {
    const {selection} = State;
    if (!selection) return null;
    return grouping === "function"
      ? Data.functionOf[selection.frame]
      : Rows.keyOf(grouping, selection.sites[0]);
  }

  function drawRow(row, isSelected) {
    const finding = row.key === openKey && Rows.worstFinding(row.sites);
    return [
      html(
        `tr.row.${isSelected ? "selected" : ""}`,
        {click: () => getSelection().isCollapsed && toggle(row)},
        nameCell(row),
        columns.slice(1).map((column) => cell(column, row)),
      ),
      row.key === openKey &&
        html(
          "tr",
          {},
          html(
            "td.opened",
            {colspan: columns.length},
            Detail.panel(heaviestFirst(membersOf(row)), finding && Data.strings[finding.evidence]),
          ),
        ),
    ];
  }

  function draw() {
    const key = selectedKey(),
      shown = rows.slice(0, limit);
    const selected = key === null ? null : rows.find((row) => row.key === key);
    if (selected && !shown.includes(selected)) shown.push(selected);
    Dom.choice(byId("table-group"), GROUPINGS, grouping, (chosen) => {
      [grouping, openKey] = [chosen, null];
      gather();
    });
    Dom.refill(byId("table-head"), columns.map(heading));
    Dom.refill(
      byId("table-body"),
      rows.length
        ? shown.map((row) => drawRow(row, row === selected))
        : html("tr", {}, html("td.empty", {colspan: columns.length}, "No row matches the filter.")),
    );
    Dom.fill(byId("table-count"), Format.plural(rows.length, "row"));
    byId("table-more").hidden = rows.length <= limit;
    byId("table-more").textContent = `Show more (${Format.count(rows.length - limit)} left)`;
  }

  function start() {
    byId("table-filter").addEventListener("input", gather);
    byId("table-more").addEventListener("click", () => {
      const firstNew = limit;
      limit *= 2;
      draw();
      byId("table-body").querySelectorAll(".row button")[firstNew].focus();
    });
    State.watch(["measure", "from", "to"], (changed) => {
      if (changed.includes("measure")) sortByMeasure();
      sort();
    });
    State.watch(["selection"], () => {
      if (!State.selection?.row) openKey = null;
      draw();
    });
    sortByMeasure();
    gather();
  }

  function filter(text) {
    byId("table-filter").value = text;
    gather();
    byId("table").scrollIntoView();
    byId("table-filter").focus();
  }

  function reveal() {
    openKey = selectedKey();
    if (!rows.some((row) => row.key === openKey)) filter("");
    draw();
    return byId("table-body").querySelector(".selected button");
  }

  return {start, filter, reveal};
})();
