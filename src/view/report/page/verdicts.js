/* The verdicts, worst first, and what explains the process's RSS. */
const Verdicts = (() => {
  const PAGE = 25,
    OVERVIEW_LEAKS = 8,
    OVERVIEW_ROWS = 5;
  const {run, moments, findings} = Data;
  const byVerdict = new Map();
  for (const finding of findings) {
    if (!byVerdict.has(finding.verdict)) byVerdict.set(finding.verdict, []);
    byVerdict.get(finding.verdict).push(finding);
  }
  const opened = new Set(byVerdict.get("leak")?.slice(0, 1));
  let filter = "overview",
    limit = PAGE;

  /* The worst leaks, then the other sites that held most. */
  const leaks = byVerdict.get("leak")?.slice(0, OVERVIEW_LEAKS) ?? [];
  const overview = [
    ...leaks,
    ...findings
      .filter((finding) => finding.verdict !== "leak")
      .sort((a, b) => b.most - a.most)
      .slice(0, Math.max(3, OVERVIEW_ROWS - leaks.length))
      .sort((a, b) => a.index - b.index),
  ];

  function rate(finding) {
    if (!finding.rate || !["leak", "growing", "unsure"].includes(finding.verdict)) return null;
    const [scale, unit] = !run.timed
      ? [1, "snapshot"]
      : finding.high < 1024
        ? [3600, "h"]
        : [1, "s"];
    const show = (value) => Format.fineBytes(value * scale);
    const hasInterval =
      finding.low !== null && finding.high !== null && show(finding.low) !== show(finding.high);
    return [
      html("b", {}, `${finding.rate > 0 ? "+" : ""}${show(finding.rate)}/${unit}`),
      hasInterval &&
        html("span.hint", {title: "95% interval"}, `${show(finding.low)} to ${show(finding.high)}`),
      finding.verdict === "leak" &&
        run.progress.map(
          (name, index) =>
            finding.perProgress[index] !== null &&
            html("span.hint", {}, `${Format.fineBytes(finding.perProgress[index])} per ${name}`),
        ),
    ];
  }

  function toggle(finding) {
    if (opened.has(finding) && State.selection?.finding === finding) {
      opened.delete(finding);
      State.change({selection: null});
    } else {
      opened.add(finding);
      State.selectFinding(finding);
    }
  }

  function card(finding) {
    const isOpen = opened.has(finding),
      isSelected = State.selection?.finding === finding;
    return html(
      `article.verdict.${finding.verdict}.${isSelected ? "selected" : ""}`,
      {},
      html(
        "div.verdict-head",
        {click: () => getSelection().isCollapsed && toggle(finding)},
        Detail.badge(finding.verdict),
        html(
          "div",
          {},
          Detail.title(finding.index, Data.frame(finding.frame), isOpen),
          html("p", {}, Data.strings[finding.evidence]),
        ),
        Detail.sparkline(finding.sites),
        html("div.figure.rate", {}, rate(finding)),
        html(
          "div.figure",
          {},
          html("b", {}, Format.bytes(finding.live)),
          html("span.hint", {}, "live"),
        ),
      ),
      isOpen && Detail.panel(finding.sites),
    );
  }

  function choose(verdict) {
    [filter, limit] = [verdict, PAGE];
    draw();
  }

  function draw() {
    const all =
      filter === "overview" ? overview : filter === "all" ? findings : byVerdict.get(filter);
    const shown = all.slice(0, limit),
      selected = State.selection?.finding;
    if (selected && !shown.includes(selected)) shown.push(selected);
    const options = [...byVerdict].map(([verdict, list]) => [
      verdict,
      `${Format.count(list.length)} ${verdict}`,
    ]);
    Dom.choice(
      byId("verdict-filter"),
      [["overview", "Overview"], ...options, ["all", "All"]],
      filter,
      choose,
    );
    byId("verdict-filter").hidden = !findings.length;
    Dom.refill(
      byId("verdict-list"),
      shown.length ? shown.map(card) : html("p.empty", {}, "There are no sites to judge."),
    );
    byId("verdict-more").hidden = all.length <= limit;
    byId("verdict-more").textContent = `Show more (${Format.count(all.length - limit)} left)`;
  }

  function drawResident() {
    const {end} = run;
    const figures = [
      ["RSS", moments.rss, "band-rest"],
      ["RSS that no file backs", moments.anonymous, "band-rest"],
      ["Held by the allocator", moments.held, "band-5"],
      ["Tracked heap", moments.live, "band-1"],
    ].filter(([, values]) => values[end]);
    if (!run.memory && !moments.rss[end]) return;
    const most = Math.max(...figures.map(([, values]) => values[end]));
    Dom.fill(
      byId("resident"),
      html("div", {}, html("h3", {}, "What explains RSS"), html("p", {}, run.memory)),
      html(
        "div.gauges",
        {},
        figures.map(([label, values, color]) => [
          html("span.muted", {}, label),
          html("i", {
            style: {width: `${(100 * values[end]) / most}%`, background: `var(--${color})`},
          }),
          html("b", {}, Format.bytes(values[end])),
          html(
            "span.muted",
            {title: "Since the first snapshot"},
            end && values[0] ? Format.change(values[end] - values[0]) : "",
          ),
        ]),
      ),
    ).hidden = false;
    if (run.memoryIsNews)
      byId("verdict-list").before(Dom.set(byId("resident"), {class: "panel news"}));
  }

  function start() {
    byId("verdict-more").addEventListener("click", () => {
      const firstNew = limit;
      limit += PAGE;
      draw();
      byId("verdict-list").children[firstNew].querySelector("button").focus();
    });
    State.watch(["selection"], draw);
    draw();
    drawResident();
  }

  function reveal() {
    opened.add(State.selection.finding);
    draw();
    return byId("verdict-list").querySelector(".selected button");
  }

  return {start, reveal};
})();
