/* Starts the views that this profile can fill, the theme, and the bar that links a selection. */
(() => {
  const views = [
    {id: "verdicts", label: "Verdict", view: Verdicts, isShown: Boolean(Data.run)},
    {id: "timeline", label: "Timeline", view: Timeline, isShown: Data.hasTimeline},
    {id: "flame", label: "Flame graph", view: Flame, isShown: Data.siteCount > 0},
    {id: "table", label: "Table", view: Table, isShown: Data.siteCount > 0},
  ];

  function startTheme() {
    const system = matchMedia("(prefers-color-scheme: dark)");
    let isInverted = false;
    const apply = () => {
      const isDark = system.matches !== isInverted;
      document.documentElement.dataset.theme = isDark ? "dark" : "light";
      byId("theme").textContent = isDark ? "Light theme" : "Dark theme";
    };
    const invert = (value) => {
      isInverted = value;
      apply();
    };
    system.addEventListener("change", () => invert(false));
    byId("theme").addEventListener("click", () => invert(!isInverted));
    apply();
  }

  function goTo({id, view}) {
    const target = view.reveal() ?? byId(id);
    byId(id).scrollIntoView();
    target.focus();
  }

  const viewsOfSelection = () =>
    views.filter(({id, isShown}) => isShown && (id !== "verdicts" || State.selection.finding));

  function drawSelection() {
    const bar = byId("selection");
    bar.hidden = !State.selection;
    if (bar.hidden) return;
    const frame = Data.frame(State.selection.frame);
    Dom.fill(
      bar,
      html("span.name.clip", {}, frame.name),
      html("span.muted", {}, "Show in"),
      viewsOfSelection().map((entry) =>
        html(
          "button.plain.link",
          {type: "button", "data-key": entry.id, click: () => goTo(entry)},
          entry.label,
          " ",
          html("kbd", {}, entry.id === "timeline" ? "l" : entry.id[0]),
        ),
      ),
      html(
        "button",
        {type: "button", "data-key": "clear", click: () => State.change({selection: null})},
        "Clear",
      ),
    );
  }

  function onKey(event) {
    if (
      event.defaultPrevented ||
      event.ctrlKey ||
      event.metaKey ||
      event.altKey ||
      event.target.type === "search"
    )
      return;
    const id = {v: "verdicts", l: "timeline", f: "flame", t: "table"}[event.key];
    const entry = State.selection && viewsOfSelection().find((candidate) => candidate.id === id);
    if (entry) goTo(entry);
    else if (event.key === "/")
      byId(event.target.closest("#table") ? "table-filter" : "flame-search").focus();
    else if (event.key === "Escape") State.change({selection: null});
    else return;
    event.preventDefault();
  }

  startTheme();
  Summary.start();
  for (const {id, isShown} of views)
    byId(id).hidden = document.querySelector(`nav [href="#${id}"]`).hidden = !isShown;
  for (const {view, isShown} of views) if (isShown) view.start();
  State.watch(["selection"], drawSelection);
  document.addEventListener("keydown", onKey);
  addEventListener("scroll", Dom.hideTooltip, {passive: true});
})();
