/* The timeline: which sites get a band, its legend, and the picking of two moments. */
const Timeline = (() => {
  const BANDS = 7,
    LEAK_BANDS = 3,
    LEAST_DRAG = 4; /* Pixels. A click may slip by less. */
  const range = {}; /* Runs ahead of State while a handle moves. */
  let moments, last, largest, bands, xs, pending;

  /* The band's total rise and fall, relative to its greatest height. */
  const unrest = ({ownSites, most}) =>
    Data.history(ownSites).reduce(
      (sum, bytes, moment, live) => sum + Math.abs(bytes - (live[moment - 1] ?? bytes)),
      0,
    ) / most;

  /* Leaks lie lowest, where a flat floor shows their slope, and restless sites highest, where they
   * bend no other band. The first colour is kept for a leak. */
  function chooseLargest() {
    const findings = Findings.list.filter(({ownSites}) => ownSites.length);
    const leaks = findings.filter((finding) => finding.verdict === "leak").slice(0, LEAK_BANDS);
    const highest = moments.live.reduce((a, b) => Math.max(a, b));
    const firstColor = leaks.length ? 0 : 1;
    const others = findings
      .filter((finding) => finding.most > highest / 500 && !leaks.includes(finding))
      .sort((a, b) => b.most - a.most)
      .slice(0, BANDS - firstColor - leaks.length)
      .map((finding) => [unrest(finding), finding])
      .sort((a, b) => a[0] - b[0])
      .map(([, finding]) => finding);
    return [...leaks, ...others].map((finding, index) => ({
      finding,
      frame: finding.frame,
      sites: finding.ownSites,
      color: `band-${firstColor + index}`,
    }));
  }

  function makeBands() {
    const {selection} = State;
    let chosen = largest;
    if (selection) {
      const selected = new Set(selection.sites);
      const same = largest.find(
        ({sites}) => sites.length === selected.size && sites.every((site) => selected.has(site)),
      );
      chosen = [
        same ?? {...selection, color: "band-chosen"},
        ...largest
          .map((band) => ({
            ...band,
            sites: band.sites.filter((site) => !selected.has(site)),
            faded: true,
          }))
          .filter(({sites}) => sites.length),
      ];
    }
    bands = chosen.map((band) => ({
      ...band,
      ...Data.frame(band.frame),
      live: Data.history(band.sites),
      scope: Rows.scopeOf(band.frame, band.sites),
    }));
    const rest = moments.live.map((total, moment) =>
      bands.reduce((left, band) => left - band.live[moment], total),
    );
    const shown = new Set(bands.flatMap(({sites}) => sites));
    if (rest.some(Boolean))
      bands.push({
        name: "All other sites",
        color: "band-rest",
        live: rest,
        rest: [...Data.sites.node.keys()].filter((site) => !shown.has(site)),
        faded: Boolean(selection),
      });
  }

  const showsRss = () => State.rss === "on" && moments.rss.some(Boolean);

  function drawLegend() {
    /* Noise takes too long to work out at every step of a drag. */
    const isSettled = range.from === State.from && range.to === State.to;
    const noiseOf = (sites) => isSettled && Measures.named("difference").interval(sites);
    const figures = (live, noise) => [
      html("span.amount", {}, Format.bytes(live[range.to])),
      Noise.figure("span.amount", Format.change(live[range.to] - live[range.from]), noise),
    ];
    /* Under a band that is more or less than its line: what it is, and the line's own part. */
    const scope = ({scope, frame, sites}) => {
      const own = sites.filter((site) => Data.blamedFrame(site) === frame);
      return [
        html("span.muted.scope", {}, scope),
        own.length > 0 &&
          own.length < sites.length && [
            html("span.muted.scope.own", {}, "this line alone"),
            figures(Data.history(own), noiseOf(own)),
          ],
      ];
    };
    const entry = (band) => {
      const cells = [
        Dom.swatch(band.color),
        html(
          "span.site",
          {title: band.sites && `${band.name} ${band.place}`},
          band.sites
            ? [
                html("code.clip", {}, Names.brief(band.name, 22)),
                html("span.muted.clip", {}, ` ${band.place}`),
              ]
            : band.name,
        ),
        figures(band.live, noiseOf(band.sites ?? band.rest)),
        band.scope && scope(band),
      ];
      if (!band.sites) return html("div", {}, ...cells);
      const isSelected = Boolean(State.selection) && !band.faded;
      return html(
        "button.plain",
        {
          type: "button",
          "data-key": band.color,
          "aria-pressed": String(isSelected),
          click: () =>
            State.change({row: -1, ...(isSelected ? {mark: ""} : State.markFinding(band.finding))}),
        },
        ...cells,
      );
    };
    Dom.refill(
      byId("legend"),
      html(
        "div.muted",
        {},
        html("span"),
        html(
          "span.clip",
          {id: "range"},
          `A ${Data.momentTime(range.from)} → B ${Data.momentTime(range.to)}`,
        ),
        html("span.amount", {}, "At B"),
        html("span.amount", {}, "B − A"),
      ),
      bands.map(entry).reverse(),
      html(
        "div.total",
        {},
        html("span"),
        html("span", {}, "Tracked heap"),
        figures(moments.live, noiseOf(null)),
      ),
      moments.rss[range.from] && moments.rss[range.to]
        ? html("div", {}, html("i.swatch.dashed"), html("span", {}, "RSS"), figures(moments.rss))
        : null,
    );
  }

  function drawRange() {
    for (const end of ["from", "to"]) {
      Dom.set(byId(`handle-${end}`), {
        style: {left: `${xs[range[end]]}px`},
        "aria-valuemin": 0,
        "aria-valuemax": last,
        "aria-valuenow": range[end],
        "aria-valuetext": `${Data.momentTime(range[end])}, ${Format.bytes(moments.live[range[end]])} live`,
      });
    }
    const shade = (id, from, to) =>
      Dom.set(byId(id), {style: {left: `${xs[from]}px`, width: `${xs[to] - xs[from]}px`}});
    shade("shade-before", 0, range.from);
    shade("shade-after", range.to, last);
    drawLegend();
  }

  function draw() {
    xs = Chart.draw(bands, showsRss());
    drawRange();
  }

  /* Picking a stretch asks what changed in it, unless the live bytes at B are being followed. */
  function commit() {
    clearTimeout(pending);
    if (range.from === State.from && range.to === State.to) return;
    const followsLive = State.measure === "inuse_space" && range.from === State.from;
    State.change({...range, match: 0, measure: followsLive ? "inuse_space" : "difference"});
  }

  const xOf = (event) => event.clientX - byId("plot").getBoundingClientRect().left;

  /* The moment of the handle that is farther on the screen, where moments are not evenly spaced. */
  const fartherEnd = (event) =>
    xOf(event) < (xs[range.from] + xs[range.to]) / 2 ? range.to : range.from;

  function momentAt(event) {
    const at = xOf(event);
    return xs.reduce(
      (best, x, moment) => (Math.abs(x - at) < Math.abs(xs[best] - at) ? moment : best),
      0,
    );
  }

  function hoverPeak(event) {
    const {bytes, elapsed} = Data.run.peak;
    Dom.showTooltip(
      event,
      html("b", {}, `Peak of ${Format.bytes(bytes)} at ${Format.seconds(elapsed)}`),
      html("div.muted", {}, Noise.describe(Measures.named("peak_space")?.interval?.(null))),
    );
  }

  function hover(event) {
    /* A handle may lie over the peak's mark. */
    const under = document.elementsFromPoint(event.clientX, event.clientY);
    if (!event.buttons && under.some((one) => one.matches(".peak, .mark"))) return hoverPeak(event);
    const moment = momentAt(event);
    const pair = (mark, name, bytes) =>
      html("div.pair", {}, mark, html("span.clip", {}, name), html("b", {}, Format.bytes(bytes)));
    Dom.set(byId("crosshair"), {style: {left: `${xs[moment]}px`}}).hidden = false;
    Dom.showTooltip(
      event,
      html(
        "div.muted",
        {},
        [Data.momentTime(moment), moments.source[moment], moments.trigger[moment]]
          .filter(Boolean)
          .join(" · "),
      ),
      bands
        .map((band) => pair(Dom.swatch(band.color), Chart.nameOf(band, 40), band.live[moment]))
        .reverse(),
      pair(null, "Tracked heap", moments.live[moment]),
      moments.held[moment] ? pair(null, "Held by the allocator", moments.held[moment]) : null,
      moments.rss[moment] ? pair(null, "RSS", moments.rss[moment]) : null,
    );
  }

  /* A drag spans from where it began, or from the other handle. A click moves the nearer handle. */
  function listenToPointer(plot) {
    let press = null; /* {x, anchor, isDrag} */
    const stretch = (a, b) => {
      if (a === b) return;
      Object.assign(range, {from: Math.min(a, b), to: Math.max(a, b)});
      drawRange();
    };
    plot.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      const anchor = event.target.closest(".handle") ? fartherEnd(event) : momentAt(event);
      press = {x: event.clientX, anchor};
      plot.setPointerCapture(event.pointerId);
    });
    plot.addEventListener("pointermove", (event) => {
      hover(event);
      if (press && (press.isDrag ||= Math.abs(event.clientX - press.x) >= LEAST_DRAG))
        stretch(press.anchor, momentAt(event));
    });
    plot.addEventListener("pointerup", (event) => {
      if (press && !press.isDrag) stretch(fartherEnd(event), momentAt(event));
    });
    plot.addEventListener("lostpointercapture", () => {
      press = null;
      commit();
    });
    plot.addEventListener("pointerleave", () => {
      byId("crosshair").hidden = true;
      Dom.hideTooltip();
    });
  }

  function listenToKeys(end) {
    byId(`handle-${end}`).addEventListener("keydown", (event) => {
      const page = Math.ceil(last / 10);
      const by = {
        ArrowLeft: -1,
        ArrowDown: -1,
        ArrowRight: 1,
        ArrowUp: 1,
        PageDown: -page,
        PageUp: page,
        Home: -last,
        End: last,
      }[event.key];
      if (!by || event.altKey || event.metaKey) return;
      event.preventDefault();
      const [low, high] = end === "from" ? [0, range.to - 1] : [range.from + 1, last];
      range[end] = Math.max(low, Math.min(high, range[end] + by));
      drawRange();
      /* A held key would otherwise redraw every view at each repeat. */
      clearTimeout(pending);
      if (event.repeat) pending = setTimeout(commit, 150);
      else commit();
    });
  }

  function start(watch) {
    byId("timeline-rss").addEventListener("change", ({target}) =>
      State.change({rss: target.checked ? "on" : "off"}),
    );
    byId("timeline-reset").addEventListener("click", () =>
      State.change(State.firstOf("from", "to")),
    );
    listenToPointer(byId("plot"));
    ["from", "to"].forEach(listenToKeys);
    watch(["mark", "rss", "from", "to"], (touches) => {
      if (touches([])) {
        [moments, last] = [Data.moments, Data.momentCount - 1];
        largest = chooseLargest();
        byId("timeline-rss-label").hidden = !moments.rss.some(Boolean);
      }
      clearTimeout(pending);
      Object.assign(range, {from: State.from, to: State.to});
      byId("timeline-rss").checked = State.rss === "on";
      if (touches(["mark"])) makeBands();
      if (touches(["mark", "rss"])) draw();
      else drawRange();
    });
    Dom.onResize(byId("plot"), () => Data.hasTimeline && draw());
  }

  const find = () => byId("legend").querySelector('[aria-pressed="true"]');

  return {
    start,
    reveal: () => ({find}),
    place: () => find() && {control: find(), whole: byId("plot")},
  };
})();
