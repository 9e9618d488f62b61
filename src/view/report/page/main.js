/* Shows the views that the open profile can fill, and the bar that links a selection to them. */
(() => {
  const hasSites = () => Data.siteCount > 0;
  const views = [
    {id: "verdicts", label: "Verdict", key: "v", view: Verdicts, isShown: () => Boolean(Data.run)},
    {id: "timeline", label: "Timeline", key: "l", view: Timeline, isShown: () => Data.hasTimeline},
    {id: "flame", label: "Flame graph", key: "f", view: Flame, isShown: hasSites},
    {id: "table", label: "Table", key: "t", view: Table, isShown: hasSites},
  ];
  const linkTo = (id) => document.querySelector(`nav [href="#${id}"]`);

  function goTo({id, view}) {
    const {values, find} = view.reveal();
    Address.visit(id, values);
    (find() ?? byId(id)).focus();
  }

  const viewsOfSelection = () =>
    views.filter(({id, isShown}) => isShown() && (id !== "verdicts" || State.selection.finding));
  const clear = () => State.change({mark: "", row: -1});

  function drawSelection() {
    const bar = byId("selection");
    bar.hidden = !State.selection;
    if (bar.hidden) return;
    const {name} = Data.frame(State.selection.frame);
    Dom.fill(
      bar,
      html("span.name.clip", {title: name}, Names.brief(name, 50)),
      html("span.muted", {}, "Show in"),
      viewsOfSelection().map((entry) =>
        html(
          "button.plain.link",
          {type: "button", "data-key": entry.id, click: () => goTo(entry)},
          entry.label,
          " ",
          html("kbd", {}, entry.key),
        ),
      ),
      html("button", {type: "button", "data-key": "clear", click: clear}, "Clear"),
    );
  }

  /* What sticks to the bottom of the window, or is scrolled into view, keeps clear of the bar. */
  const measureBar = () =>
    Dom.set(document.documentElement, {style: {"--bar": `${byId("selection").offsetHeight}px`}});

  /* In the flame graph the zoom goes first, and elsewhere the mark. */
  function escape() {
    const isZoomed = State.zoom || State.pivot >= 0;
    if (isZoomed && (Address.section() === "flame" || !State.selection)) Flame.zoomOut();
    else clear();
  }

  function onKey(event) {
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (event.defaultPrevented || hasModifier || event.target.type === "search") return;
    const entry = State.selection && viewsOfSelection().find(({key}) => key === event.key);
    if (entry) goTo(entry);
    else if (event.key === "/")
      byId(event.target.closest("#table") ? "table-filter" : "flame-search").focus();
    else if (event.key.toLowerCase() === "n" && State.search && hasSites())
      Flame.stepMatch(event.key === "N" ? -1 : 1, true);
    else if (event.key === "[" || event.key === "]") Processes.step(event.key === "[" ? -1 : 1);
    else if (event.key === "Escape") escape();
    else return;
    event.preventDefault();
  }

  Theme.start();
  /* These two come first, since the views measure the room that they have. */
  Processes.start();
  State.watch([], () => {
    for (const {id, isShown} of views) byId(id).hidden = linkTo(id).hidden = !isShown();
  });
  Summary.start();
  for (const {id, view, isShown} of views) {
    view.start((fields, listener) =>
      State.watch(fields, (touches) => isShown() && listener(touches)),
    );
    linkTo(id).addEventListener("click", (event) => {
      event.preventDefault();
      Address.visit(id);
      byId(id).focus({preventScroll: true});
    });
  }
  State.watch(["mark"], () => {
    drawSelection();
    measureBar();
  });
  Dom.onResize(document.body, measureBar);
  Address.start((section) => views.find(({id}) => id === section).view.place());
  document.addEventListener("keydown", onKey);
  addEventListener("scroll", Dom.hideTooltip, {passive: true});
})();
