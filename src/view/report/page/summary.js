/* The top of the page: the answer in a sentence, the main figures, and what to beware of. */
const Summary = (() => {
  const {run, moments} = Data;
  const total = (measure) => measure.values().reduce((a, b) => a + b, 0);

  function runTiles() {
    const {end} = run,
      live = moments.live,
      allocated = Measures.named("alloc_space");
    const when = Data.hasTimeline ? `at ${Data.momentTime(end)}` : "";
    const leaks = Data.findings.filter((finding) => finding.verdict === "leak").length;
    const since = (values) =>
      Data.hasTimeline && values[0]
        ? `${Format.change(values[end] - values[0])} since ${Data.momentTime(0)}`
        : "";
    const allocations = Measures.named("alloc_objects");
    return [
      leaks && ["Leaked", Format.bytes(run.leaked), `at ${Format.plural(leaks, "site")}`, "leak"],
      [`Live ${when}`, Format.bytes(live[end]), since(live)],
      run.peak.bytes && [
        "Peak",
        Format.bytes(run.peak.bytes),
        `at ${Format.seconds(run.peak.elapsed)}`,
      ],
      moments.rss[end] && [`RSS ${when}`, Format.bytes(moments.rss[end]), since(moments.rss)],
      allocated && [
        "Allocated",
        allocated.show(total(allocated)),
        allocations && `in ${Format.plural(total(allocations), "block")}`,
      ],
    ];
  }

  const profileTiles = () =>
    Measures.list.map((measure) => [
      measure.label,
      measure.show(total(measure)),
      Format.isKnown(measure.unit) ? "" : measure.unit,
    ]);

  /* A lone profile has no verdicts, so its headline names the function with the largest share. */
  function profileHeadline() {
    const measure = Measures.current(),
      sums = new Map();
    measure.values().forEach((value, site) => {
      const owner = Data.functionOf[Data.blamedFrame(site)];
      sums.set(owner, (sums.get(owner) ?? 0) + value);
    });
    const [owner, most] = [...sums].reduce(
      (a, b) => (Math.abs(b[1]) > Math.abs(a[1]) ? b : a),
      [0, 0],
    );
    if (!most)
      return Data.siteCount
        ? `Nothing to show for ${measure.label}.`
        : "This profile has no samples.";
    const short = Format.shorten(Data.frame(owner).name, 100);
    return measure.signed
      ? `The largest change is in ${short}: ${measure.show(most)}.`
      : `The largest share, ${Format.percent(most, total(measure))}, is in ${short}.`;
  }

  function start() {
    document.title = `${Data.subject} – heapsamp report`;
    Dom.set(Dom.fill(byId("subject"), Data.subject), {title: Data.subject});
    Dom.fill(byId("headline"), run ? run.headline : profileHeadline());
    Dom.fill(byId("facts"), Data.facts.join(" · "));
    Dom.fill(
      byId("tiles"),
      (run ? runTiles() : profileTiles())
        .filter(Boolean)
        .map(([label, figure, remark, tone]) =>
          html(
            `div.${tone ?? ""}`,
            {},
            html("dt", {}, label),
            html("dd", {}, html("b", {}, figure), html("span.hint", {}, remark)),
          ),
        ),
    );
    Dom.fill(
      byId("notes"),
      Data.notes.map((note) => html("p.note", {}, note)),
    );
    Dom.fill(byId("footer"), `Written by heapsamp ${Data.version}.`);
  }

  return {start};
})();
