/* Draws the timeline's picture: stacked bands, RSS, the peak and the axes. */
const Chart = (() => {
  const MARGIN = {left: 62, right: 12, top: 22, bottom: 24};
  const TIME_STEPS = [60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400];
  const LETTER_WIDTH = 6.7,
    TEARDOWN_WIDTH = 24; /* The least room for what follows the run's end: a handle's width. */

  function decimalStep(least) {
    const power = 10 ** Math.floor(Math.log10(least));
    return power * [1, 2, 5, 10].find((factor) => power * factor >= least);
  }

  /* Only a power of two has multiples that stay round as they pass from KiB to MiB. */
  const byteStep = (least) => 2 ** Math.max(0, Math.ceil(Math.log2(least)));

  function timeStep(least) {
    if (!Data.run.timed) return Math.max(1, decimalStep(least));
    if (least <= 20) return decimalStep(least);
    return TIME_STEPS.find((step) => step >= least) ?? 86400 * decimalStep(least / 86400);
  }

  function timeLabel(time, step) {
    if (!Data.run.timed) return `#${time + 1}`;
    const [size, unit] = [
      [86400, "d"],
      [3600, "h"],
      [60, "min"],
    ].find(([least]) => step >= least) ?? [1, "s"];
    return `${+(time / size).toPrecision(9)} ${unit}`;
  }

  function multiples(step, low, high) {
    const first = Math.ceil(low / step),
      count = Math.floor(high / step) - first + 1;
    return Array.from({length: Math.min(count, 50)}, (_, index) => (first + index) * step);
  }

  const nameOf = ({name, scope}, letters) =>
    [Names.short(name, letters), scope].filter(Boolean).join(", ");

  /* The band's name, at the place where the band is thickest under the whole of it. */
  function bandLabel(text, xs, tops, bottoms) {
    const width = text.length * LETTER_WIDTH + 16,
      stride = Math.ceil(xs.length / 60);
    let best = {room: 13};
    for (let first = 0; first < xs.length; first += stride) {
      let top = tops[first],
        bottom = bottoms[first],
        moment = first;
      for (; moment < xs.length && xs[moment] < xs[first] + width; moment++);
      if (moment === xs.length) break;
      for (; moment > first; moment--)
        [top, bottom] = [Math.max(top, tops[moment]), Math.min(bottom, bottoms[moment])];
      if (bottom - top > best.room)
        best = {room: bottom - top, x: xs[first] + 8, y: (top + bottom) / 2 + 4};
    }
    return best.x && svg("text.band-label", {x: best.x, y: best.y}, text);
  }

  /* Gives a time's x. A teardown may take no time at all, so it is stretched to where both its ends
   * can be seen and picked. */
  function timeScale(right) {
    const {elapsed} = Data.moments,
      [start, busyEnd, end] = [elapsed[0], elapsed[Data.run.end], elapsed.at(-1)];
    const between = (time, from, to, left, width) =>
      left + (width * (time - from)) / (to - from || 1);
    const even = between(busyEnd, start, end, MARGIN.left, right - MARGIN.left),
      knee = Data.run.end < elapsed.length - 1 ? Math.min(even, right - TEARDOWN_WIDTH) : even;
    return (time) =>
      time <= busyEnd
        ? between(time, start, busyEnd, MARGIN.left, knee - MARGIN.left)
        : between(time, busyEnd, end, knee, right - knee);
  }

  /* `bands` are {name, scope, color, live, faded}, from the bottom up. Returns each moment's x. */
  function draw(bands, showsRss) {
    const {elapsed, live, rss} = Data.moments,
      {peak} = Data.run;
    const {clientWidth: width, clientHeight: height} = byId("plot");
    const right = width - MARGIN.right,
      floor = height - MARGIN.bottom;
    const start = elapsed[0],
      end = elapsed.at(-1),
      span = end - start || 1;
    const showsPeak = peak.bytes && peak.elapsed >= start;
    const most =
      1.07 *
      [...live, ...(showsRss ? rss : [])].reduce(
        (a, b) => Math.max(a, b),
        showsPeak ? peak.bytes : 1,
      );
    const x = timeScale(right);
    const y = (bytes) => floor - ((floor - MARGIN.top) * bytes) / most;
    const xs = elapsed.map(x);
    xs[xs.length - 1] = right;
    const point = (at, moment) => `${xs[moment].toFixed(1)},${at.toFixed(1)}`;

    const step = timeStep(span / Math.max(2, width / 110));
    const axes = [
      multiples(byteStep(most / 7), 0, most)
        .map((bytes) => [
          svg("line.grid", {x1: MARGIN.left, x2: right, y1: y(bytes), y2: y(bytes)}),
          svg(
            "text",
            {x: MARGIN.left - 8, y: y(bytes) + 4, "text-anchor": "end"},
            Format.round(Format.bytes(bytes)),
          ),
        ])
        .flat(),
      multiples(step, start, end).map((time) =>
        svg(
          "text",
          {x: x(time), y: height - 7, "text-anchor": x(time) > right - 12 ? "end" : "middle"},
          timeLabel(time, step),
        ),
      ),
    ];

    let sums = elapsed.map(() => 0);
    const layers = bands.map((band) => {
      const bottoms = sums.map(y);
      sums = sums.map((sum, moment) => sum + band.live[moment]);
      const tops = sums.map(y),
        points = [...tops.map(point), ...bottoms.map(point).reverse()].join(" ");
      return svg(
        `g.${band.faded ? "faded" : ""}`,
        {},
        svg("polygon.band", {points, style: {fill: `var(--${band.color})`}}),
        band.sites && !band.faded && bandLabel(nameOf(band, 28), xs, tops, bottoms),
      );
    });

    const marks = [];
    if (showsRss)
      marks.push(
        svg("polyline.rss", {
          points: rss
            .map(y)
            .map(point)
            .filter((_, moment) => rss[moment])
            .join(" "),
        }),
      );
    if (showsPeak) {
      const at = x(Math.min(peak.elapsed, end)),
        side = at > width / 2 ? -1 : 1;
      marks.push(
        svg("path.peak", {d: `M${at},${y(peak.bytes) - 6}l6,6l-6,6l-6,-6z`}),
        svg(
          "text.mark",
          {x: at + 10 * side, y: y(peak.bytes) - 3, "text-anchor": side < 0 ? "end" : "start"},
          `peak ${Format.bytes(peak.bytes)}`,
        ),
      );
    }
    Dom.fill(byId("chart"), axes, layers, marks);
    return xs;
  }

  return {draw, nameOf};
})();
