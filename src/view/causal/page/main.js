/* The summary, and the ranked plots of one progress point at a time. */
(() => {
  const data = JSON.parse(byId("data").textContent);
  const PAGE = 24;
  const EFFECTS = {gain: "gain", unsure: "unsure", none: "no effect", loss: "slows it down"};

  const keyOf = (line) => `${line.measure} ${line.point}`;
  const placeOf = (line) => (line.line ? `${line.file}:${line.line}` : line.file);
  const points = new Map(data.lines.map((line) => [keyOf(line), line]));
  let view;

  function card(line, rank, scale) {
    const best = line.curve.find((point) => point.speedup === line.best_speedup);
    const facts = [
      Plot.interval(best),
      line.sample_share !== null && `${Format.percent(line.sample_share, 1)} of samples`,
      Format.plural(line.experiments, "experiment"),
    ];
    return html(
      `li.panel.curve.effect-${line.effect}`,
      {},
      html(
        "header",
        {},
        html("span.muted", {}, String(rank)),
        html("h3.name", {title: placeOf(line)}, line.label),
        html("span.badge", {}, EFFECTS[line.effect]),
      ),
      html(
        "p",
        {},
        html("b", {}, Plot.signed(best.gain)),
        ` ${data.allocations ? "at least" : "at best"}, at a speed-up of ${Plot.whole(best.speedup)}`,
      ),
      html("p.hint", {}, facts.filter(Boolean).join(" · ")),
      Plot.draw(line, scale),
    );
  }

  const pointLabel = ({measure, pointLabel: name}) =>
    `${measure === "latency" ? "Latency of" : "Progress at"} ${name}`;

  /* The address holds the view, so that a link brings it back. */
  function choose(changes) {
    view = {...view, ...changes};
    draw();
    try {
      history.replaceState(null, "", `#${new URLSearchParams(view)}`);
    } catch {
      /* Browsers limit how often the address may change. */
    }
  }

  function readAddress() {
    const given = new URLSearchParams(location.hash.slice(1)),
      [first] = points.keys();
    view = {
      point: points.has(given.get("point")) ? given.get("point") : first,
      filter: given.get("filter") ?? "",
      shown: Math.max(PAGE, Math.floor(given.get("shown")) || 0),
    };
    byId("filter").value = view.filter;
    if (points.size) draw();
  }

  function draw() {
    const {point: chosen, shown} = view;
    const lines = data.lines.filter((line) => keyOf(line) === chosen);
    const scale = Plot.scaleOf(lines);
    const wanted = view.filter.trim().toLowerCase();
    const matches = [...lines.entries()].filter(([, line]) =>
      (wanted.includes("/") ? placeOf(line) : line.label).toLowerCase().includes(wanted),
    );
    const options = [...points].map(([key, line]) => [key, pointLabel(line)]);
    Dom.choice(byId("points"), options, chosen, (point) => choose({point, shown: PAGE}));
    const unit = lines[0].measure === "latency" ? "operation" : "visit";
    byId("baseline").textContent =
      `${Format.seconds(lines[0].baseline_seconds)} for each ${unit} without a speed-up`;
    Dom.fill(
      byId("curves"),
      matches.slice(0, shown).map(([index, line]) => card(line, index + 1, scale)),
      !matches.length && html("li.panel.empty", {}, "No line matches."),
    );
    Dom.more(byId("more"), shown, matches.length);
  }

  Theme.start();
  document.title = `${data.subject} · heapsamp causal profile`;
  for (const id of ["subject", "headline", "facts"]) byId(id).textContent = data[id];
  Dom.fill(
    byId("notes"),
    data.warnings.map((text) => html("p.note", {}, `${text}.`)),
    data.caveat && html("p.hint", {}, data.caveat),
  );
  byId("results").hidden = !points.size;
  byId("filter").addEventListener("input", ({target}) => choose({filter: target.value}));
  byId("more").addEventListener("click", () => choose({shown: view.shown + PAGE}));
  addEventListener("hashchange", readAddress);
  addEventListener("scroll", Dom.hideTooltip, {passive: true});
  readAddress();
})();
