/* Draws one line's gain against its speed-up. */
const Plot = (() => {
  const WIDTH = 380;
  const HEIGHT = 220;
  const MARGIN = {left: 50, right: 18, top: 12, bottom: 38};
  const STEPS = [0.01, 0.02, 0.05, 0.1, 0.25, 0.5];
  const MOST_STEPS = 6;

  const whole = (share) => `${Math.round(100 * share)}%`;

  function signed(share) {
    const tenths = Math.round(1000 * share);
    return `${tenths > 0 ? "+" : tenths < 0 ? "−" : ""}${(Math.abs(tenths) / 10).toFixed(1)}%`;
  }

  const interval = ({low, high}) =>
    low === null ? "no interval" : `${signed(low)} to ${signed(high)}`;

  /* One scale for all the lines, so that they can be compared. A wild point is drawn at its edge. */
  function scaleOf(lines) {
    let least = -0.02;
    let most = 0.02;
    for (const {gain} of lines.flatMap((line) => line.curve)) {
      least = Math.max(-1, Math.min(least, 1.15 * gain));
      most = Math.min(1, Math.max(most, 1.15 * gain));
    }
    const step = STEPS.find((size) => (most - least) / size <= MOST_STEPS);
    return {step, first: Math.floor(least / step), last: Math.ceil(most / step)};
  }

  function describe(event, point) {
    const pair = (name, value) =>
      html("div.pair", {}, html("span.muted", {}, name), html("span", {}, value));
    Dom.showTooltip(
      event,
      html("strong", {}, point.speedup ? `Line sped up by ${whole(point.speedup)}` : "Baseline"),
      point.speedup > 0 && [
        pair("Gain", signed(point.gain)),
        pair("95% interval", interval(point)),
      ],
      pair("Experiments", Format.count(point.experiments)),
    );
  }

  function draw(line, {step, first, last}) {
    const bottom = HEIGHT - MARGIN.bottom;
    const x = (speedup) => MARGIN.left + speedup * (WIDTH - MARGIN.left - MARGIN.right);
    const y = (gain) => {
      const place = Math.min(last, Math.max(first, gain / step));
      return bottom - ((place - first) / (last - first)) * (bottom - MARGIN.top);
    };
    const label = (text, anchor, left, top) =>
      svg("text", {x: left, y: top, "text-anchor": anchor}, text);
    const levels = Array.from({length: last - first + 1}, (_, i) => (first + i) * step);
    const reach = Math.min(24, (x(1) - x(0)) / line.curve.length / 2);

    /* An arrowhead at the edge says that the interval or the point lies beyond it. */
    const beyond = (speedup, gain) => {
      const side = Math.sign(gain / step - Math.min(last, Math.max(first, gain / step)));
      const d = `M${x(speedup) - 5},${y(gain)}h10l-5,${-8 * side}z`;
      return side !== 0 && svg("path.beyond", {d});
    };

    const mark = (point) => [
      [point.low ?? point.gain, point.high ?? point.gain].map((end) => beyond(point.speedup, end)),
      point.low !== null &&
        svg("path.interval", {d: `M${x(point.speedup)},${y(point.low)}V${y(point.high)}`}),
      svg(point.experiments > 1 ? "circle.dot" : "circle.dot.single", {
        cx: x(point.speedup),
        cy: y(point.gain),
        r: 3,
      }),
      svg("rect.target", {
        x: x(point.speedup) - reach,
        y: MARGIN.top,
        width: 2 * reach,
        height: bottom - MARGIN.top,
        pointermove: (event) => describe(event, point),
        pointerleave: Dom.hideTooltip,
      }),
    ];
    const spoken = line.curve.map(({speedup, gain}) => `${signed(gain)} at ${whole(speedup)}`);
    return svg(
      "svg",
      {viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `Gain: ${spoken.join(", ")}`},
      levels.map((gain) => [
        svg(gain ? "path.grid" : "path.zero", {d: `M${x(0)},${y(gain)}H${x(1)}`}),
        label(whole(gain).replace("-", "−"), "end", MARGIN.left - 8, y(gain) + 4),
      ]),
      [0, 0.25, 0.5, 0.75, 1].map((share) => label(whole(share), "middle", x(share), bottom + 19)),
      label("Speed-up of the line", "middle", x(0.5), bottom + 34),
      svg("polyline.trend", {
        points: line.curve.map((p) => `${x(p.speedup)},${y(p.gain)}`).join(" "),
      }),
      line.curve.map(mark),
    );
  }

  return {draw, scaleOf, signed, whole, interval};
})();
