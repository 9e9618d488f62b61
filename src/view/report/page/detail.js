/* What verdicts and rows both show of some sites: title, sparkline, call path, sizes, lifetimes. */
const Detail = (() => {
  const LIFETIMES = ["<10 µs", "<100 µs", "<1 ms", "<10 ms", "<100 ms", "<1 s", "<10 s", "≥10 s"];
  const CUTS = {
    depth: "Outer frames are missing: raise HEAP_PROFILE_DEPTH.",
    table: "Outer frames are missing: the site table was full.",
    unwind: "Outer frames are missing: the stack could not be walked further.",
    unsampled: "Outer frames are missing: only sampled blocks have whole stacks.",
  };
  const CALLERS_SHOWN = 5,
    WRAPPERS_SHOWN = 2,
    STACK_LETTERS = 48;
  const {strings} = Data;

  const cutOf = (site) => CUTS[strings[Data.sites.cut[site]]];

  const badge = (verdict) => html(`span.badge.${verdict}`, {}, verdict);

  const language = (frame) =>
    frame.isPython && html("span.language", {title: "A Python frame"}, "py");

  /* The button that opens a verdict or a row, and the place beside it. `fold` is a Names.folder. An
   * open one has its whole name. `scope` is from Rows.scopeOf. */
  function title(key, frame, isOpen, fold, scope) {
    const shown = isOpen ? frame.name : fold(frame.name);
    return html(
      "div.title",
      {},
      html(
        "button.plain.name",
        {
          type: "button",
          "data-key": key,
          "aria-expanded": String(isOpen),
          title: shown !== frame.name && frame.name,
        },
        Names.markUp(shown),
      ),
      html("span.muted.place", {title: frame.fullPlace}, language(frame), frame.place),
      scope && html("span.muted.scope", {}, scope),
    );
  }

  function sparkline(members, tone = "") {
    if (!Data.hasTimeline || !members.length) return html("span");
    const live = Data.history(members),
      {elapsed} = Data.moments;
    const most = live.reduce((a, b) => Math.max(a, b), 1),
      span = elapsed.at(-1) - elapsed[0] || 1;
    const points = Array.from(
      live,
      (bytes, moment) =>
        `${((100 * (elapsed[moment] - elapsed[0])) / span).toFixed(1)},${(30 - (29 * bytes) / most).toFixed(1)}`,
    ).join(" ");
    const label = `Live bytes went from ${Format.bytes(live[0])} to ${Format.bytes(live.at(-1))}`;
    return svg(
      `svg.sparkline.${tone}`,
      {viewBox: "0 0 100 30", preserveAspectRatio: "none", role: "img", "aria-label": label},
      svg("path", {d: `M0,30 ${points} 100,30Z`}),
      svg("polyline", {points}),
    );
  }

  /* Freed blocks by lifetime; null if none were freed. */
  function lifetimes(members) {
    if (!Data.sites.lifetimes) return null;
    const counts = LIFETIMES.map(() => 0);
    for (const site of members)
      Data.sites.lifetimes[site].forEach((count, bucket) => {
        counts[bucket] += count;
      });
    return counts.some(Boolean) ? counts : null;
  }

  /* The bucket of the median lifetime; -1 if there is none. */
  function medianLifetime(members) {
    const counts = lifetimes(members) ?? [];
    let left = counts.reduce((a, b) => a + b, 0) / 2;
    return counts.findIndex((count) => (left -= count) <= 0);
  }

  const largest = (members) =>
    members.reduce((most, site) => Math.max(most, Data.sites.largest?.[site] ?? 0), 0);

  function sizes(members) {
    const high = largest(members);
    if (!high) return "";
    const low = members.reduce(
      (least, site) => Math.min(least, Data.sites.smallest[site] || high),
      high,
    );
    return [...new Set([low, high].map((size) => Format.round(Format.bytes(size))))].join(" – ");
  }

  function distinct(column, members) {
    const names = [...new Set(members.map((site) => column[site]))].filter(Boolean);
    return (
      names
        .slice(0, 8)
        .map((name) => strings[name])
        .join(", ") + (names.length > 8 ? ", …" : "")
    );
  }

  function stack(site, key) {
    const frames = Array.from(Data.stackOf(site), Data.frame),
      blamed = Data.sites.blamed[site];
    const hasSource = frames.some((frame) => frame.source);
    const names = frames.map(({name}) => name),
      foldOther = Names.folder(names, STACK_LETTERS),
      foldBlamed = Names.folder([names[blamed]]);
    const line = (frame, level) =>
      html(
        `li.${level < blamed ? "wrapper" : level === blamed ? "blamed" : ""}.${frame.isPython ? "python" : ""}`,
        {},
        html(
          "code",
          {title: frame.name},
          Names.markUp((level === blamed ? foldBlamed : foldOther)(frame.name)),
          frame.inlined && html("span.muted", {}, " (inlined)"),
        ),
        html("span.muted.clip", {title: frame.fullPlace}, language(frame), frame.place),
        hasSource && html("code.clip", {title: frame.source}, frame.source),
      );
    const click = () => State.change(State.listing("stacks", [site]));
    const gap = (count, noun) =>
      count > 0 &&
      html(
        "li.gap",
        {},
        html(
          "button.plain",
          {type: "button", "data-key": key, click},
          `Show ${Format.plural(count, noun)}`,
        ),
      );
    const isWhole = State.listed("stacks").includes(site),
      first = isWhole ? 0 : Math.max(0, blamed - WRAPPERS_SHOWN),
      end = isWhole ? frames.length : blamed + 1 + CALLERS_SHOWN,
      cut = cutOf(site);
    return html(
      `ol.stack.${hasSource ? "" : "bare"}`,
      {tabindex: -1, "data-key": isWhole && key},
      gap(first, "inner frame"),
      frames.slice(first, end).map((frame, index) => line(frame, first + index)),
      gap(frames.length - end, "more caller"),
      cut && html("li.gap", {}, cut),
    );
  }

  /* One call path, with buttons to step through the others. */
  function paths(members, key) {
    const measure = Measures.current(),
      chosen = State.listed("paths").findLast((site) => members.includes(site)),
      index = Math.max(0, members.indexOf(chosen));
    const step = (by, label, text) => {
      const next = members[(index + by + members.length) % members.length];
      const click = () => State.change(State.listing("paths", [next], members));
      const attributes = {type: "button", "aria-label": label, "data-key": `${key} ${by}`, click};
      return html("button.step", attributes, text);
    };
    return html(
      "div",
      {},
      html(
        "h3",
        {},
        members.length === 1
          ? "Call path"
          : [
              `Call path ${index + 1} of ${Format.count(members.length)}`,
              step(-1, "Previous call path", "‹"),
              step(1, "Next call path", "›"),
              ` ${measure.label}: ${measure.show(measure.values()[members[index]])}`,
            ],
      ),
      stack(members[index], `${key} stack`),
    );
  }

  function histogram(counts) {
    const most = Math.max(...counts);
    return [
      html("h3", {}, "Lifetimes of freed blocks"),
      html(
        "div.histogram",
        {},
        counts.map((count, bucket) => {
          const label = `${LIFETIMES[bucket]}: ${Format.plural(count, "block")}`;
          return html(
            "span",
            {title: label, role: "img", "aria-label": label},
            html(
              "div",
              {},
              html("i", {style: {height: count ? `${Math.max(4, (100 * count) / most)}%` : "0"}}),
            ),
            LIFETIMES[bucket].replace(/[< ]/g, ""),
          );
        }),
      ),
    ];
  }

  /* `key` is that of its title. `above` stands over the call path, and the pairs `firstFacts` over
   * the other facts. */
  function panel(key, members, above, firstFacts = []) {
    const total = (name) => {
      const measure = Measures.named(name);
      return measure && measure.show(Data.sum(measure.values(), members));
    };
    const blocks = total("alloc_objects");
    /* Blocks are counted in the last snapshot only, which may come after a teardown. */
    const live = Data.hasTimeline && Data.history(members);
    const isTornDown = live && live.at(-1) < live[Data.run.end] / 2;
    const facts = [
      ...firstFacts,
      [
        "Allocated",
        total("alloc_space") &&
          total("alloc_space") +
            (blocks ? ` in ${blocks} ${blocks === "1" ? "block" : "blocks"}` : ""),
        Measures.named("alloc_space"),
      ],
      ["At the peak", total("peak_space"), Measures.named("peak_space")],
      [
        Data.hasTimeline ? "Live blocks at the end" : "Live blocks",
        !isTornDown && total("inuse_objects"),
      ],
      ["Block size", sizes(members)],
      ["Thread", distinct(Data.sites.thread, members)],
      ["Kind", distinct(Data.sites.kind, members)],
    ].filter(([, text]) => text);
    const counts = lifetimes(members);
    return html(
      "div.detail",
      {},
      html("div.story", {}, above, paths(members, key)),
      html(
        "div",
        {},
        html(
          "dl",
          {},
          facts.map(([label, text, measure]) => [
            html("dt", {}, label),
            Noise.figure("dd", text, measure?.interval?.(members)),
          ]),
        ),
        counts && histogram(counts),
      ),
    );
  }

  return {
    LIFETIMES,
    FIELDS: ["measure", "from", "to", "paths", "stacks"] /* What a panel is drawn from. */,
    cutOf,
    badge,
    language,
    title,
    sparkline,
    medianLifetime,
    largest,
    sizes,
    panel,
    threads: (members) => distinct(Data.sites.thread, members),
  };
})();
