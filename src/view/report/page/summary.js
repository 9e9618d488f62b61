/* The top of the page: the answer in a sentence, the main figures, and what to beware of. */
const Summary = (() => {
  const NOTES_SHOWN = 3,
    HOLDERS_SHOWN = 2,
    PEAK_ROWS = 4,
    LEAST_PEAK_SHARE = 0.02;
  const total = (measure) => measure.values().reduce((a, b) => a + b, 0);
  const peakInterval = (sites) => Measures.named("peak_space")?.interval?.(sites);

  /* A tile is [label, figure, remark, interval]. */
  function runTiles() {
    const {run, moments} = Data,
      {end} = run,
      live = moments.live,
      allocated = Measures.named("alloc_space");
    const when = Data.hasTimeline ? `at ${Data.momentTime(end)}` : "";
    const since = (values) =>
      Data.hasTimeline && values[0]
        ? `${Format.change(values[end] - values[0])} since ${Data.momentTime(0)}`
        : "";
    const allocations = Measures.named("alloc_objects");
    return [
      [`Live ${when}`, Format.bytes(live[end]), since(live), Noise.ofLive(null, end)],
      run.peak.bytes && [
        "Peak",
        Format.bytes(run.peak.bytes),
        `at ${Format.seconds(run.peak.elapsed)}`,
        peakInterval(null),
      ],
      moments.rss[end] && [`RSS ${when}`, Format.bytes(moments.rss[end]), since(moments.rss)],
      allocated && [
        "Allocated",
        allocated.show(total(allocated)),
        allocations && `in ${Format.plural(total(allocations), "block")}`,
        allocated.interval?.(null),
      ],
    ];
  }

  const profileTiles = () =>
    Measures.list.map((measure) => [
      measure.label,
      measure.show(total(measure)),
      Format.isKnown(measure.unit) ? "" : measure.unit,
    ]);

  /* A name such as "operator()" or "<lambda>" needs its place, if other functions have it too. */
  function whichOne(owner) {
    const names = Data.frames.function,
      {place} = Data.frame(owner);
    const isNamesake = (other) => other !== owner && names[other] === names[owner];
    return place && Data.functionOf.some(isNamesake) ? ` at ${place}` : "";
  }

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
    const short = Names.short(Data.frame(owner).name, 100) + whichOne(owner),
      what = Measures.untitled(measure.caption());
    if (!measure.signed)
      return `The largest share of ${what}, ${Format.percent(most, total(measure))}, is in ${short}.`;
    const change = Data.change ? what : `change in ${what}`;
    return `The largest ${change}, ${measure.show(most)}, is in ${short}.`;
  }

  const drawHeadline = () => Dom.fill(byId("headline"), Data.headline ?? profileHeadline());

  /* What holds a leak is where its fix belongs, so it stands right under the headline. */
  function drawHolders() {
    const held = Findings.list.filter(({verdict, holder}) => verdict === "leak" && holder);
    Dom.fill(
      byId("holders"),
      held.slice(0, HOLDERS_SHOWN).map((finding) => {
        const {name, place} = Data.frame(finding.frame);
        return html(
          "p",
          {},
          html(
            "button.plain.link.name",
            {type: "button", title: name, click: () => Verdicts.visit(finding)},
            Names.short(name, 36),
          ),
          html("span.muted", {}, ` ${place}`),
          ": held by ",
          html("b", {}, Data.strings[finding.holder.sentence]),
        );
      }),
    ).hidden = !held.length;
  }

  /* The heap as parts of {label, remark, tone, bytes}, which are the headline's figures. With a scan,
   * "lost" and "held" are there even at zero, since that is an answer too. */
  function heapParts() {
    const {isScanned, isJob, unplaced} = Data.run;
    const grown = (verdict, reach) =>
      Findings.list
        .filter(
          (finding) => finding.verdict === verdict && (reach ?? finding.reach) === finding.reach,
        )
        .reduce((sum, finding) => sum + Math.max(0, finding.growth), 0);
    const part = (label, remark, tone, bytes, isAlways) => ({label, remark, tone, bytes, isAlways});
    const parts = [
      part("Lost", "Nothing points to it", "lost", grown("leak", "lost"), isScanned),
      part(
        "Held and growing",
        "Reachable, with no bound",
        "held",
        grown("leak", "held"),
        isScanned && !isJob,
      ),
      part("Growing", "With no bound", "held", grown("leak", "")),
      part("Dropped at exit", "Held until the end", "dropped", grown("leak", "dropped")),
      part(
        isScanned ? "Held, grew with the job" : "Grew with the job",
        "Most likely its input",
        "growing",
        grown("growing"),
      ),
      part("Unsure", "May be growing", "unsure", grown("unsure")),
      part("Suppressed", "By a pattern", "suppressed", grown("suppressed")),
    ];
    const live = Findings.list.reduce((sum, finding) => sum + finding.live, 0);
    const rest = parts.reduce((left, {bytes}) => left - bytes, live);
    return [
      parts[0],
      part("Lost, site unknown", "No sample stands for it", "lost", unplaced),
      ...parts.slice(1),
      part(
        isScanned ? "Held, not growing" : "Not growing",
        "Caches, tables, work in hand",
        "rest",
        Math.max(0, rest),
        true,
      ),
    ].filter(({bytes, isAlways}) => bytes >= 1 || isAlways);
  }

  function drawHeap() {
    const parts = Data.run && Findings.list.length ? heapParts() : [];
    byId("heap").hidden = !parts.length;
    const whole = parts.reduce((sum, {bytes}) => sum + bytes, 0);
    Dom.fill(
      byId("heap"),
      html(
        "div.parts",
        {"aria-hidden": "true"},
        parts.map(
          ({tone, bytes}) =>
            bytes > 0 && html(`i.part-${tone}`, {style: {"flex-grow": (100 * bytes) / whole}}),
        ),
      ),
      html(
        "dl",
        {},
        parts.map(({label, remark, tone, bytes}) =>
          html(
            `div.${bytes ? `has-${tone}` : ""}`,
            {},
            html("dt", {}, html(`i.swatch.part-${tone}`), label),
            html("dd", {}, html("b", {}, Format.bytes(bytes)), html("span.hint", {}, remark)),
          ),
        ),
      ),
      Data.run && !Data.notes.includes(Data.run.coverage) && html("p.hint", {}, Data.run.coverage),
    );
  }

  /* A job needs as much memory as it does at its peak, whatever it holds at the end. */
  function drawPeak() {
    const peak = Data.run?.isJob ? Data.run.peak : {};
    const whole = Findings.list.reduce((sum, finding) => sum + finding.peak, 0);
    const largest = Findings.list
      .filter((finding) => peak.bytes && finding.peak > LEAST_PEAK_SHARE * whole)
      .sort((a, b) => b.peak - a.peak)
      .slice(0, PEAK_ROWS);
    byId("peak").hidden = !largest.length;
    if (!largest.length) return;
    const showAll = () => {
      Address.visit("flame", {measure: "peak_space", sort: "", zoom: "", pivot: -1});
      byId("flame").focus({preventScroll: true});
    };
    Dom.fill(
      byId("peak"),
      html(
        "div.heading",
        {},
        html("h3", {}, `This job's peak of ${Format.bytes(peak.bytes)} was held by`),
        html("button.plain.link", {type: "button", click: showAll}, "All of the peak"),
      ),
      Evidence.shares(
        largest.map((finding) => ({
          frame: finding.frame,
          bytes: finding.peak,
          interval: finding.ownSites.length === finding.sites.length && peakInterval(finding.sites),
          scope: Rows.scopeOf(finding.frame, finding.sites),
          choose: () => Verdicts.visit(finding),
        })),
        Math.max(whole, peak.bytes),
      ),
      peak.rss > 0 &&
        html(
          "p.hint",
          {},
          `Much of the heap was never touched: RSS stayed below ${Format.bytes(peak.rss)}.`,
        ),
    );
  }

  const flags = (list) => list.map((flag, index) => [index > 0 && " ", html("code", {}, flag)]);

  function drawFilters() {
    Dom.fill(
      byId("filters"),
      html("b", {}, "Filtered"),
      " with ",
      flags(Data.filters),
      ". What that leaves out is in no view",
      Data.run ? " and has no verdict, though RSS and the peak are the whole process's." : ".",
    ).hidden = !Data.filters.length;
  }

  /* A warning that names only other processes' modules is not about this one. */
  function ownWarnings() {
    const warnings = [...new Set(Data.warnings)],
      {module} = Data.frames;
    if (Data.processKeys.length < 2 || !warnings.length) return warnings;
    const own = new Set(Data.stacks.map((frame) => module[frame])),
      all = [...new Set(module)].filter(Boolean);
    return warnings.filter((warning) => {
      const named = all.filter((path) => warning.includes(Data.strings[path]));
      return !named.length || named.some((path) => own.has(path));
    });
  }

  function drawNotes() {
    const notes = [...Data.notes, ...ownWarnings()].map((note) => html("p", {}, note));
    const rest = notes.length > NOTES_SHOWN ? notes.splice(NOTES_SHOWN - 1) : [];
    Dom.fill(
      byId("notes"),
      notes,
      rest.length > 0 &&
        html(
          "details",
          {toggle: ({target}) => State.change({warnings: target.open ? "all" : "few"})},
          html("summary", {}, Format.plural(rest.length, "more warning")),
          rest,
        ),
    ).hidden = !notes.length;
  }

  function drawFooter() {
    Dom.fill(
      byId("footer"),
      html("p", {}, Data.headline ? "Command: " : "Profile: ", html("code", {}, Data.subject)),
      Data.rules.length > 0 && html("p", {}, "Blame follows ", flags(Data.rules), "."),
      html("p", {}, `Written by heapsamp ${Data.version}.`),
    );
  }

  function draw() {
    document.title = `${Data.subject} – heapsamp report`;
    Dom.set(Dom.fill(byId("subject"), Data.subject), {title: Data.subject});
    byId("process-name").hidden = !Dom.fill(byId("process-name"), Processes.describeCurrent())
      .firstChild;
    Dom.fill(
      byId("facts"),
      Data.run?.isAttached && [
        html(
          "span.badge.attached",
          {title: "Blocks from before it was attached are unknown"},
          "attached",
        ),
        " ",
      ],
      Data.facts.join(" · "),
    );
    Dom.fill(
      byId("tiles"),
      (Data.run ? runTiles() : profileTiles())
        .filter(Boolean)
        .map(([label, figure, remark, interval]) =>
          html(
            "div",
            {},
            html("dt", {}, label),
            html("dd", {}, Noise.figure("b", figure, interval), html("span.hint", {}, remark)),
          ),
        ),
    );
    Dom.fill(byId("ending"), Data.ending).hidden = !Data.ending;
    drawHolders();
    drawFilters();
    drawNotes();
    drawHeap();
    drawPeak();
    drawFooter();
  }

  function start() {
    State.watch([], draw);
    State.watch(["measure"], drawHeadline);
    State.watch(["warnings"], () =>
      byId("notes")
        .querySelector("details")
        ?.toggleAttribute("open", State.warnings === "all"),
    );
  }

  return {start};
})();
