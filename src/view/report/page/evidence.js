/* What a scan adds to a finding: the way from a root to its blocks, its members, and its RAM. */
const Evidence = (() => {
  const ROOTS = {
    global: ["global", "no name"],
    thread_local: ["thread-local", "no name"],
    stack: ["stack of the thread", "no name"],
    mapping: ["mapping", "anonymous"],
  };
  const MOST_LINKS = 6,
    MEMBERS_SHOWN = 5,
    LEAD_FRAMES = 5;

  function box(selector, label, name, letters = 28) {
    const shown = Names.short(name, letters);
    return html(
      `div.box.${selector}`,
      {},
      html("span", {}, label),
      name && html("code", {title: name}, shown),
    );
  }

  const nameOf = (site) => Data.frame(Data.blamedFrame(site)).name;

  /* Each step but the first has its arrow, so that the two wrap together. */
  const picture = (label, steps) =>
    html(
      "div.chain",
      {role: "img", "aria-label": label},
      steps.map(([arrow, content]) => html("div.link", {}, arrow && html(`i.${arrow}`), content)),
    );

  /* The variable, a box for each container or pointer on the way, and the blocks. */
  function pathSteps(finding) {
    const {kind, path} = finding.holder,
      [text, variable, place] = [path.text, path.variable, path.place].map(
        (id) => Data.strings[id],
      );
    const fields = place ? text.slice(variable.length).split(/(?<=\[\])|(?=->)/) : [];
    return [
      ["", box("root", place?.slice(2) || ROOTS[kind][0], variable || ROOTS[kind][1], 60)],
      ...fields
        .filter(Boolean)
        .map((field) => ["arrow", box(field.endsWith("[]") ? "many" : "", field, "")]),
      ["arrow", lastBox(finding)],
    ];
  }

  const lastBox = (finding) =>
    box(
      "many.last",
      Data.strings[finding.type] || Format.bytes(finding.live),
      Data.frame(finding.frame).name,
    );

  function heldChain(finding) {
    const {kind, name, chain, sentence} = finding.holder,
      [label, nameless] = ROOTS[kind];
    const root = kind === "mapping" ? Format.basename(Data.strings[name]) : Data.strings[name];
    const links =
      chain.length > MOST_LINKS
        ? [...chain.slice(0, MOST_LINKS - 3), {}, ...chain.slice(-2)]
        : chain;
    const step = ({site, size, count}, index) => {
      if (!count) return html("div.box.skipped", {title: "More blocks lie between"}, "…");
      const isLast = index === links.length - 1;
      return box(
        `${count > 1 ? "many" : ""}.${isLast ? "last" : ""}`,
        `${count > 1 ? `${Format.count(count)} × ` : ""}${Format.bytes(size)}`,
        site >= 0 ? nameOf(site) : isLast ? Data.frame(finding.frame).name : "",
      );
    };
    return [
      html("h3", {}, "Held by"),
      html("p.holder", {}, Data.strings[sentence]),
      picture(
        `Held by ${Data.strings[sentence]}`,
        finding.holder.path
          ? pathSteps(finding)
          : [
              ["", box("root", label, root || nameless, 60)],
              ...links.map((link, index) => ["arrow", step(link, index)]),
            ],
      ),
    ];
  }

  function lostChain(finding) {
    /* The members' bytes are parts of the growth, which may go on after the scan. */
    const share = finding.members.reduce((sum, {bytes}) => sum + bytes / finding.growth, 0);
    const members = finding.lost * Math.min(1, share),
      own = Format.bytes(finding.lost - members);
    const lines = finding.members.length,
      type = Data.strings[finding.type];
    return [
      html("h3", {}, finding.reach === "dropped" ? "Dropped at exit" : "Lost"),
      picture("No global, stack or mapping leads to these blocks", [
        ["", box("root.none", "no global, stack or mapping", "")],
        ["arrow.broken", box("last.many", type ? `${own} of ${type}` : own, Data.frame(finding.frame).name)],
        ...(lines
          ? [
              [
                "arrow",
                box(
                  "many",
                  Format.bytes(members),
                  lines > 1
                    ? `${Format.count(lines)} other lines`
                    : nameOf(finding.members[0].site),
                ),
              ],
            ]
          : []),
      ]),
    ];
  }

  /* Rows of {frame, bytes, choose()}, each with a bar for its share of `whole`. A row may have an
   * `interval` and a `scope`. */
  function shares(rows, whole) {
    const frames = rows.map((row) => Data.frame(row.frame)),
      fold = Names.folder(
        frames.map(({name}) => name),
        70,
      );
    return html(
      "div.shares",
      {},
      rows.map(({bytes, choose, interval, scope}, index) => {
        const frame = frames[index];
        return html(
          "button.plain",
          {type: "button", click: choose, title: frame.name},
          Noise.figure("b", Format.bytes(bytes), interval),
          html("i", {style: {"--share": `${(100 * bytes) / whole}%`}}),
          html(
            "span",
            {},
            html("code.name", {}, Names.markUp(fold(frame.name))),
            " ",
            html("span.muted", {}, Detail.language(frame), frame.place, scope && `, ${scope}`),
          ),
          html("code.muted.clip", {}, frame.source),
        );
      }),
    );
  }

  function members(finding) {
    const rows = finding.members.map(({site, bytes}) => {
      const frame = Data.blamedFrame(site);
      function choose() {
        Address.visit("table", {group: "line", filter: "", mark: `line.${frame}`, row: frame});
        byId("table-body").querySelector(".selected button").focus();
      }
      return {frame, bytes, choose};
    });
    const isWhole =
      rows.length <= MEMBERS_SHOWN + 1 || State.listed("members").includes(finding.index);
    const id = `members-${finding.index}`;
    function showAll() {
      State.change(State.listing("members", [finding.index]));
      byId(id).querySelectorAll("button")[MEMBERS_SHOWN].focus();
    }
    return html(
      "div.members",
      {id},
      html("h3", {}, `With members from ${Format.plural(rows.length, "other line")}`),
      shares(isWhole ? rows : rows.slice(0, MEMBERS_SHOWN), finding.growth),
      !isWhole &&
        html(
          "button.plain.link",
          {type: "button", click: showAll},
          `Show all ${Format.count(rows.length)}`,
        ),
    );
  }

  function lead({sentence, frames}) {
    const shown = frames.slice(0, LEAD_FRAMES).map(Data.frame),
      hasSource = shown.some((frame) => frame.source);
    return [
      html("p.lead", {}, Data.strings[sentence]),
      html(
        `ol.stack.${hasSource ? "" : "bare"}`,
        {},
        shown.map((frame, level) =>
          html(
            `li.${level ? "" : "blamed"}`,
            {},
            html("code", {title: frame.name}, Names.short(frame.name, 48)),
            html("span.muted.clip", {title: frame.fullPlace}, frame.place),
            hasSource && html("code.clip", {title: frame.source}, frame.source),
          ),
        ),
      ),
    ];
  }

  const leads = ({places, contents, secondRun}) =>
    html(
      "div.leads",
      {},
      places.length > 0 && [html("h3", {}, "Where the fix may belong"), places.map(lead)],
      secondRun && html("p.lead", {}, secondRun),
      contents.length > 0 && [
        html("h3", {}, "Of the lost blocks that were compared"),
        contents.map((text) => html("p.lead", {}, html("code", {}, Data.strings[text]))),
      ],
    );

  const story = (finding) => [
    (finding.holder || finding.lost > 0) &&
      html(`div.${finding.verdict}`, {}, finding.holder ? heldChain(finding) : lostChain(finding)),
    finding.members.length > 0 && members(finding),
    finding.leads && leads(finding.leads),
  ];

  const facts = ({lost, lostBlocks, resident, live, pinned}) => [
    ["Lost", lost > 0 && `${Format.bytes(lost)} in ${Format.plural(lostBlocks, "block")}`],
    [
      "In RAM",
      resident !== null && live > 0 && `${Format.bytes(resident)} of ${Format.bytes(live)}`,
    ],
    ["Freed, but pinned", pinned > 0 && Format.bytes(pinned)],
  ];

  return {story, facts, shares};
})();
