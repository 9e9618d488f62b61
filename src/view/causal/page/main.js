/* The summary, and the ranked plots of one progress point at a time. */
(() => {
  const data = JSON.parse(byId("data").textContent);
  const PAGE = 24;
  const EFFECTS = {gain: "gain", unsure: "unsure", none: "no effect", loss: "slows it down"};

  const keyOf = (line) => `${line.measure} ${line.point}`;
  const placeOf = (line) => (line.line ? `${line.file}:${line.line}` : line.file);
  const points = new Map(data.lines.map((line) => [keyOf(line), line]));
  let [chosen] = points.keys();
  let shown = PAGE;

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
        html("h3.name.clip", {title: placeOf(line)}, line.label),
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

  function pointLabel({measure, point}) {
    const name = /:\d+$/.test(point) ? Format.basename(point) : point;
    return `${measure === "latency" ? "Latency of" : "Progress at"} ${name}`;
  }

  function draw() {
    const lines = data.lines.filter((line) => keyOf(line) === chosen);
    const scale = Plot.scaleOf(lines);
    const wanted = byId("filter").value.trim().toLowerCase();
    const matches = [...lines.entries()].filter(([, line]) =>
      placeOf(line).toLowerCase().includes(wanted),
    );
    const options = [...points].map(([key, line]) => [key, pointLabel(line)]);
    Dom.choice(byId("points"), options, chosen, (key) => {
      chosen = key;
      shown = PAGE;
      draw();
    });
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
  byId("filter").addEventListener("input", draw);
  byId("more").addEventListener("click", () => {
    shown += PAGE;
    draw();
  });
  addEventListener("scroll", Dom.hideTooltip, {passive: true});
  if (points.size) draw();
})();
