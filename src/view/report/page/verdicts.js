/* The verdicts, worst first, and what explains the process's RSS. */
const Verdicts = (() => {
  const PAGE = 25,
    OVERVIEW_LEAKS = 8,
    OVERVIEW_QUIET = 3,
    OVERVIEW_ROWS = 5;
  let byVerdict, overview, limit;

  /* The worst leaks, a few that were dropped at exit or grew with a job, and then the other sites that
   * held most. */
  function gather() {
    byVerdict = new Map();
    for (const finding of Findings.list) {
      if (!byVerdict.has(finding.verdict)) byVerdict.set(finding.verdict, []);
      byVerdict.get(finding.verdict).push(finding);
    }
    const leaks = byVerdict.get("leak") ?? [];
    const suspects = [
      ...leaks.filter(({reach}) => reach !== "dropped").slice(0, OVERVIEW_LEAKS),
      ...leaks.filter(({reach}) => reach === "dropped").slice(0, OVERVIEW_QUIET),
      ...(byVerdict.get("growing") ?? []).slice(0, OVERVIEW_QUIET),
    ];
    const size = ({most, peak}) => Math.max(most, peak);
    const others = Findings.list
      .filter((finding) => finding.verdict !== "leak" && !suspects.includes(finding))
      .sort((a, b) => size(b) - size(a))
      .slice(0, Math.max(OVERVIEW_QUIET, OVERVIEW_ROWS - suspects.length));
    overview = [...suspects, ...others].sort((a, b) => a.index - b.index);
  }

  function rate(finding) {
    const {run} = Data;
    if (!finding.rate || !Findings.mayGrow(finding)) return null;
    const [scale, unit] = !run.timed
      ? [1, "snapshot"]
      : finding.high < 1024
        ? [3600, "h"]
        : [1, "s"];
    const show = (value) => Format.fineBytes(value * scale);
    const hasInterval =
      finding.low !== null && finding.high !== null && show(finding.low) !== show(finding.high);
    return [
      html("b", {}, `${finding.rate > 0 ? "+" : ""}${show(finding.rate)}/${unit}`),
      hasInterval &&
        html("span.hint", {title: "95% interval"}, `${show(finding.low)} to ${show(finding.high)}`),
      finding.verdict === "leak" &&
        run.progress.map(
          (name, index) =>
            finding.perProgress[index] !== null &&
            html("span.hint", {}, `${Format.fineBytes(finding.perProgress[index])} per ${name}`),
        ),
    ];
  }

  const isOpen = ({index}) => State.listed("open").includes(index);
  const opening = ({index}) => State.listing("open", [index]);
  const choosing = (finding) => ({...opening(finding), row: -1, ...State.markFinding(finding)});

  const toggle = (finding) =>
    State.change(
      isOpen(finding) && State.selection?.finding === finding
        ? {...State.listing("open", [], [finding.index]), mark: ""}
        : choosing(finding),
    );

  function card(finding, fold) {
    const {index, frame, sites} = finding,
      isSelected = State.selection?.finding === finding;
    return html(
      `article.verdict.${finding.verdict}.${isSelected ? "selected" : ""}`,
      {},
      html(
        "div.verdict-head",
        {click: () => getSelection().isCollapsed && toggle(finding)},
        html(
          "div.kind",
          {},
          Detail.badge(finding.verdict),
          Findings.mayGrow(finding) && finding.reach && html("span.reach", {}, finding.reach),
        ),
        html(
          "div",
          {},
          Detail.title(index, Data.frame(frame), isOpen(finding), fold, Rows.scopeOf(frame, sites)),
          html("p", {}, Data.strings[finding.evidence]),
        ),
        Detail.sparkline(finding.ownSites),
        html("div.figure.rate", {}, rate(finding)),
        html(
          "div.figure",
          {},
          html("b", {}, Format.bytes(finding.live)),
          html(
            "span.hint",
            {},
            finding.isUntouched ? `${Format.bytes(finding.resident)} in RAM` : "live",
          ),
        ),
      ),
      isOpen(finding) &&
        Detail.panel(index, sites, Evidence.story(finding), Evidence.facts(finding)),
    );
  }

  function draw() {
    const all = {overview, all: Findings.list}[State.verdicts] ?? byVerdict.get(State.verdicts);
    const shown = all.slice(0, limit()),
      selected = State.selection?.finding;
    if (selected && !shown.includes(selected)) shown.push(selected);
    const options = [...byVerdict].map(([verdict, list]) => [
      verdict,
      `${Format.count(list.length)} ${verdict}`,
    ]);
    Dom.choice(
      byId("verdict-filter"),
      [["overview", "Overview"], ...options, ["all", "All"]],
      State.verdicts,
      (verdicts) => State.change({verdicts}),
    );
    byId("verdict-filter").hidden = !Findings.list.length;
    const fold = Names.folder(shown.map(({frame}) => Data.frame(frame).name));
    Dom.refill(
      byId("verdict-list"),
      shown.length
        ? shown.map((finding) => card(finding, fold))
        : html("p.empty", {}, "There are no sites to judge."),
    );
    Dom.more(byId("verdict-more"), limit(), all.length);
  }

  function drawResident() {
    const {run} = Data,
      panel = byId("resident");
    panel.hidden = !run.memory;
    const most = Math.max(...run.account.map(({bytes}) => bytes));
    const colorOf = ({name, isUnseen}) =>
      isUnseen ? "band-2" : name === "heap" ? "band-1" : "band-rest";
    Dom.fill(
      panel,
      html("div", {}, html("h3", {}, "What explains RSS"), html("p", {}, run.memory)),
      html(
        "div.gauges",
        {},
        run.account.map((term) => [
          html("b", {}, Format.bytes(term.bytes)),
          html("span.muted", {}, term.label),
          html("i", {
            style: {width: `${(100 * term.bytes) / most}%`, background: `var(--${colorOf(term)})`},
          }),
        ]),
      ),
    );
    panel.classList.toggle("news", run.memoryIsNews);
    if (run.memoryIsNews) byId("verdict-list").before(panel);
    else byId("verdict-more").after(panel);
  }

  function start(watch) {
    limit = Address.bindPages(byId("verdict-more"), "verdictPages", PAGE, (index) =>
      byId("verdict-list").children[index].querySelector("button").focus(),
    );
    watch([], () => {
      gather();
      drawResident();
    });
    watch(["mark", "open", "verdicts", "verdictPages", "members", ...Detail.FIELDS], draw);
  }

  const find = () => byId("verdict-list").querySelector(".selected button");
  const reveal = () => ({values: opening(State.selection.finding), find});
  const place = () => find() && {control: find(), whole: find().closest(".verdict")};

  function visit(finding) {
    Address.visit("verdicts", choosing(finding));
    find().focus();
  }

  return {start, reveal, place, visit};
})();
