/* The list of a run's processes, beside the page on a wide screen and above it on a narrow one. */
const Processes = (() => {
  const PAGE = 50,
    FEW = 8,
    ALIKE_SHOWN = 3;
  const {processKeys, processes, strings} = Data;
  const all =
    processKeys.length < 2
      ? []
      : processKeys.map((key, index) => ({
          key,
          index,
          pid: processes.pid[index],
          parent: processes.parent[index],
          command: processes.command[index],
          ending: strings[processes.ending[index]],
          started: processes.started[index],
          most: processes.most[index],
          verdict: strings[processes.verdict[index]],
          remark: strings[processes.remark[index]],
          blamed: processes.frame[index] === null ? "" : Data.frame(processes.frame[index]).name,
        }));
  /* A process that calls exec has a run for each program, all with one pid. */
  const pids = new Set(all.map(({pid}) => pid)),
    childrenOf = new Map();
  for (const {pid, parent} of all)
    if (parent && pids.has(parent))
      childrenOf.set(parent, (childrenOf.get(parent) ?? new Set()).add(pid));
  for (const process of all) {
    const count = childrenOf.get(process.pid)?.size;
    const hasParent = childrenOf.has(process.parent);
    process.role = [
      count && `${hasParent ? "parent" : "master"} of ${Format.count(count)}`,
      hasParent && `child of ${process.parent}`,
    ]
      .filter(Boolean)
      .join(", ");
  }
  const ORDERS = {
    worst: ["Worst", (a, b) => a.index - b.index],
    largest: ["Largest", (a, b) => b.most - a.most],
    started: ["Oldest", (a, b) => a.started - b.started],
  };
  const leaking = all.filter(({verdict}) => verdict === "leak").length;
  const most = all.reduce((bytes, process) => Math.max(bytes, process.most), 1);
  const isBeside = matchMedia("(min-width: 1200px)");
  let listed = [],
    limit;

  /* The folder of a program tells least, and would fill the line. */
  const shortCommand = (command) => command.replace(/^\S*\/(?=[^\s/])/, "");

  function entry({key, pid, command, verdict, remark, blamed, role, ending, most: bytes}) {
    return html(
      `a.process.${verdict}`,
      {
        href: Address.ofProcess(key),
        "data-key": key,
        "aria-current": key === State.process && "page",
        style: {"--share": `${(100 * bytes) / most}%`},
        click() {
          byId("processes").open = isBeside.matches;
        },
      },
      html("code.clip", {title: command}, shortCommand(command)),
      html("span.muted", {}, pid ? `pid ${pid}` : ""),
      html("span.remark.clip", {}, remark),
      html("span.muted", {title: "The most that its heap held"}, Format.bytes(bytes)),
      blamed && html("code.clip.blame", {title: blamed}, Names.brief(blamed, 30)),
      html("span.role.clip", {}, role),
      html("span.ending", {}, ending),
    );
  }

  /* A thousand runs of one program would bury the others. Of those that fared alike, the first few
   * stay, followed by {program, count} for the rest. */
  function foldAlike(list) {
    const rests = new Map(),
      kept = [];
    for (const process of list) {
      const [program] = shortCommand(process.command).split(" "),
        key = `${program} ${process.verdict} ${process.blamed} ${process.ending}`;
      const rest = rests.get(key) ?? rests.set(key, {program, count: -ALIKE_SHOWN}).get(key);
      const isMaster = process.role.startsWith("master");
      if (isMaster || ++rest.count <= 0) kept.push(process);
      if (!isMaster && rest.count === 0) kept.push(rest);
    }
    return kept.filter(({count}) => count !== 0);
  }

  function restEntry({program, count}) {
    function click() {
      State.change({processes: program});
      byId("process-filter").focus();
    }
    return html(
      "button.plain.link.clip.alike",
      {type: "button", click},
      `${Format.count(count)} more of `,
      html("code", {}, program),
    );
  }

  function draw() {
    const query = Query.of(State.processes);
    const isWanted = ({pid, command, remark, blamed, role, ending}) =>
      !query ||
      [`pid ${pid}`, shortCommand(command), remark, role, ending].some(query.has) ||
      (State.processes.includes("/") && query.has(command)) ||
      query.hasName(blamed);
    listed = all.filter(isWanted).sort(ORDERS[State.rank][1]);
    const isFolded = !query && State.rank === "worst" && listed.length > PAGE;
    const entries = isFolded ? foldAlike(listed) : listed,
      shown = entries.slice(0, limit()),
      current = listed.find(({key}) => key === State.process);
    if (current && !shown.includes(current)) shown.push(current);
    Dom.refill(
      byId("process-list"),
      shown.length
        ? shown.map((item) => (item.count ? restEntry(item) : entry(item)))
        : html("p.empty", {}, "No process matches."),
    );
    Dom.more(byId("process-more"), limit(), entries.length);
    Dom.choice(
      byId("process-order"),
      Object.entries(ORDERS).map(([rank, [label]]) => [rank, label]),
      State.rank,
      (rank) => State.change({rank}),
    );
  }

  /* Scrolls the list alone, and not the page. */
  function showCurrent() {
    const panel = byId("process-list").parentElement,
      current = panel.querySelector("[aria-current]")?.getBoundingClientRect();
    const {top, bottom} = panel.getBoundingClientRect();
    if (current)
      panel.scrollTop += Math.min(0, current.top - top) + Math.max(0, current.bottom - bottom);
  }

  function step(by) {
    const next = listed[listed.findIndex(({key}) => key === State.process) + by];
    if (next) location.assign(Address.ofProcess(next.key));
  }

  /* What the page's headline is about, since it speaks of one process only. */
  function describeCurrent() {
    const current = all.find(({key}) => key === State.process);
    if (!current) return "";
    const others = leaking - (current.verdict === "leak");
    const rest =
      others === 0
        ? "No other has a leak of note."
        : others === 1
          ? "One other leaks."
          : `${Format.count(others)} others leak.`;
    const dead = all.filter((other) => other.ending && other !== current).length;
    return [
      `One of ${Format.count(all.length)} processes${current.role && `: ${current.role}`}.`,
      rest,
      dead > 0 && `${Format.plural(dead, "other")} ${dead > 1 ? "were" : "was"} killed or crashed.`,
    ]
      .filter(Boolean)
      .join(" ");
  }

  function start() {
    if (!all.length) return;
    const box = byId("processes"),
      count = Format.count(all.length);
    const place = () => {
      box.open = isBeside.matches;
    };
    box.hidden = false;
    place();
    isBeside.addEventListener("change", place);
    byId("process-tools").hidden = all.length <= FEW;
    Dom.fill(
      byId("process-count"),
      leaking ? `${Format.count(leaking)} of ${count} leaking` : count,
    );
    Address.bind(byId("process-filter"), "processes");
    limit = Address.bindPages(byId("process-more"), "processPages", PAGE, (index) =>
      byId("process-list").children[index].focus(),
    );
    /* Each link holds the fields that last. */
    State.watch(State.lasting, draw);
    State.watch([], showCurrent);
  }

  return {start, step, describeCurrent};
})();
