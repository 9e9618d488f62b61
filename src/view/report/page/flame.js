/* The flame graph. Only frames wide enough to see are in the page. */
const Flame = (() => {
  const ROW = 22,
    LETTER_WIDTH = 7.3,
    LEAST_WIDTH = 4,
    LEAST_TAGGED_WIDTH = 110,
    MOST_FRAMES = 3000,
    MOST_ROWS = 300,
    MOST_ABOVE = 12,
    FOOTER_LETTERS = 60,
    LEAST_SHARE_SHOWN = 1 / 12; /* Of the width, for a frame that the reader is taken to. */
  const TREE_FIELDS = ["measure", "from", "to", "direction", "pivot", "frames"],
    DRAWN_FIELDS = [...TREE_FIELDS, "zoom", "search", "match", "mark"],
    UNZOOMED = {zoom: "", match: 0};
  const canvas = byId("frames"),
    boxOf = new WeakMap();
  let root,
    zoomed,
    cursor,
    matches,
    boxes = [];

  const nameOf = (node) =>
    node.members
      ? `${Format.count(node.members.length)} smaller`
      : node.parent
        ? Data.frame(node.owner).name
        : "all";
  const isSigned = () => Measures.current().signed;

  const labelOf = (node) => ("owner" in node ? Names.label(Data.frame(node.owner)) : nameOf(node));

  /* Why the callers of an outermost frame are missing, if they are. */
  const cutOf = (node) =>
    node.level === 1 &&
    State.direction === "callees" &&
    State.pivot < 0 &&
    node.sites.map(Detail.cutOf).find(Boolean);

  function placeOf(node) {
    if (!("owner" in node)) return "";
    const frame = Data.frame(node.frame);
    return node.hasManyLines ? Format.basename(frame.file || frame.module) : frame.place;
  }

  function intervalOf(node) {
    const isAll = node === root && State.pivot < 0;
    return (node.interval ??= Measures.current().interval?.(isAll ? null : node.sites));
  }

  const isNoise = (node) => isSigned() && intervalOf(node)?.isNoise;

  const figure = (node) => (isNoise(node) ? "~" : "") + Measures.current().show(node.value);

  function amount(node) {
    if (isSigned()) return figure(node) + (isNoise(node) ? ", within noise" : "");
    return `${figure(node)}, ${Format.percent(node.weight, root.weight)}`;
  }

  /* A frame stands for the matches among what is not drawn: its children, its wrappers, or the
   * frames that it skips. */
  function matchClass({node, hasChildren, skipped}) {
    if (skipped) return skipped.some((one) => Matches.includes(matches, one)) && "hides-match";
    if (Matches.includes(matches, node)) return "match";
    const hides = Matches.wraps(matches, node) || (!hasChildren && Matches.leadsTo(matches, node));
    return hides && "hides-match";
  }

  function tone(node) {
    if (node.members) return "rest";
    if (isNoise(node)) return "noise";
    if (isSigned())
      return Math.abs(node.value) < node.weight / 5
        ? "library"
        : node.value > 0
          ? "grew"
          : "shrank";
    if (!node.parent) return "library";
    if (node.leaked > node.weight / 2) return "grew";
    if (Data.frames.python[node.frame]) return "script";
    return Data.frames.library[node.frame] ? "library" : "own";
  }

  /* Breadth first, so that if the frames are too many it is the deepest that wait for a zoom. */
  function layOut(width) {
    const line = Tree.ancestry(zoomed),
      skipped = line.length > MOST_ABOVE && line.slice(1, 2 - MOST_ABOVE),
      above = skipped ? [root, ...line.slice(1 - MOST_ABOVE)] : line;
    boxes = above.map((node, row) => ({
      node,
      row,
      left: 0,
      width,
      isAbove: node !== zoomed,
      hasChildren: node !== zoomed,
      /* The box under the root stands for the frames down to its own, for which there is no room. */
      skipped: row === 1 && skipped,
    }));
    const scale = width / zoomed.weight;
    for (let next = boxes.length - 1; next < boxes.length; next++) {
      const parent = boxes[next],
        all = parent.node.members && parent.node !== zoomed ? [] : Tree.children(parent.node);
      if (all.length && (boxes.length > MOST_FRAMES || parent.row >= MOST_ROWS)) return false;
      const wide = all.filter((child) => child.weight * scale >= LEAST_WIDTH);
      if (wide.length < all.length)
        wide.push(
          wide.length + 1 === all.length
            ? all.at(-1)
            : Tree.group(parent.node, all.slice(wide.length)),
        );
      let {left} = parent;
      for (const node of parent.width < LEAST_WIDTH ? [] : wide) {
        parent.hasChildren = true;
        boxes.push({node, row: parent.row + 1, left, width: node.weight * scale, parent});
        left += node.weight * scale;
      }
    }
    return true;
  }

  function drawBox(box, selected) {
    const {node} = box,
      isSelected = node.parent && selected.size && node.sites.some((site) => selected.has(site));
    const gap = box.skipped && `⋮ ${Format.plural(box.skipped.length, "frame")} not shown`,
      isPython = !gap && "owner" in node && Data.frames.python[node.frame],
      isTagged = isPython && box.width > LEAST_TAGGED_WIDTH,
      letters = (box.width - 6) / LETTER_WIDTH - (isTagged ? 3.5 : 0);
    box.tone = box.isAbove ? "above" : tone(node);
    const classes = [
      box.tone,
      gap && "gap",
      isPython && "python",
      isTagged && "tagged",
      isSelected && "selected",
      matches && matchClass(box),
    ];
    const label = gap || (letters > 3 ? Names.brief(labelOf(node), letters) : "");
    box.element = html(
      ["div.frame", ...classes.filter(Boolean)].join("."),
      {
        role: "treeitem",
        tabindex: -1,
        "aria-level": box.row + 1,
        "aria-label": gap || `${nameOf(node)}, ${amount(node)}`,
        style: {
          left: `${box.left}px`,
          top: `${box.row * ROW}px`,
          width: `${Math.max(1, box.width - 1)}px`,
        },
      },
      letters > 3 && cutOf(node) && "… ",
      label,
      !gap && letters > label.length + 10 && html("span", {}, figure(node)),
    );
    boxOf.set(box.element, box);
    return box.element;
  }

  /* The cursor is on the chosen frame, or else on the current match or the zoomed frame. */
  function drawCursor(takesFocus) {
    const chosen =
      State.frame === "auto" ? null : boxes.find(({node}) => Tree.addressOf(node) === State.frame);
    cursor?.element.setAttribute("tabindex", -1);
    cursor?.element.classList.remove("chosen");
    cursor = chosen ?? boxFor(currentMatch()) ?? boxFor(zoomed);
    cursor?.element.setAttribute("tabindex", 0);
    chosen?.element.classList.add("chosen");
    if (takesFocus) cursor?.element.focus({preventScroll: true});
    const node = cursor?.node,
      isFunction = Boolean(node) && "owner" in node;
    Dom.fill(
      byId("flame-detail"),
      node && [
        html("span.name.clip", {title: nameOf(node)}, Names.brief(nameOf(node), FOOTER_LETTERS)),
        " ",
        html("span.muted", {}, placeOf(node)),
        " ",
        html("span", {title: Noise.describe(intervalOf(node))}, amount(node)),
      ],
    );
    for (const id of ["flame-callers", "flame-callees", "flame-rows"])
      byId(id).disabled = !isFunction;
  }

  function drawKey() {
    const labels = {
      grew: isSigned() ? "grew" : "mostly leaks",
      shrank: "shrank",
      noise: "~ within noise",
      script: "Python",
      own: Data.hasPython ? "native program" : "program",
      library: isSigned() ? "both" : Data.hasPython ? "native libraries" : "libraries",
    };
    const tones = new Set(boxes.filter(({node}) => node.parent).map((box) => box.tone));
    const used = Object.keys(labels).filter((tone) => tones.has(tone));
    Dom.fill(
      byId("flame-key"),
      !matches &&
        used.join() !== "own" &&
        html(
          "span.key",
          {},
          used.map((tone) => html("span", {}, Dom.swatch(`frame-${tone}`), labels[tone])),
        ),
    );
  }

  function drawMatches() {
    const isFound = Boolean(matches) && !matches.isEmpty;
    const total = isFound && Measures.current().show(matches.value);
    Dom.fill(
      byId("flame-matches"),
      matches && (isFound ? `Matches: ${total}` : "No matches"),
      isFound && !isSigned() && `, ${Format.percent(matches.value, root.weight)}`,
    );
    byId("flame-wrapped").hidden = !matches?.wrapped.size;
    byId("flame-steps").hidden = !isFound;
    Dom.fill(
      byId("flame-match"),
      currentMatch() &&
        `${Format.count(State.match)} of ${Format.count(Matches.places(matches).length)}`,
    );
  }

  function drawControls(isWhole) {
    Dom.fill(
      byId("flame-caption"),
      Measures.current().caption(),
      State.pivot >= 0 && [
        `: ${State.direction} of `,
        html("span.name", {}, Names.brief(Data.frame(State.pivot).name, 80)),
      ],
      !isWhole && html("span.muted", {}, " (zoom in for deeper frames)"),
    );
    Dom.choice(
      byId("flame-direction"),
      [
        ["callees", "Callees"],
        ["callers", "Callers"],
      ],
      State.direction,
      (direction) => State.change({direction, ...UNZOOMED}),
    );
    Dom.choice(
      byId("flame-language"),
      [
        ["all", "All frames"],
        ["python", "Python only"],
      ],
      State.frames,
      (frames) => State.change({frames, pivot: -1, ...UNZOOMED}),
    );
    byId("flame-language").hidden = !Data.hasPython;
    Dom.choice(
      byId("flame-measure"),
      Measures.list.map(({name, label}) => [name, label]),
      State.measure,
      (measure) => State.change({measure, match: 0, ...Table.sortAfterMeasure()}),
    );
    byId("flame-measure").hidden = Measures.list.length < 2;
  }

  const boxFor = (node) => boxes.find((box) => box.node === node);

  function currentMatch() {
    const place = matches && State.match && Matches.places(matches)[State.match - 1];
    return place ? Tree.nodeOf(root, place.site, place.level) : null;
  }

  function draw() {
    const hadFocus = canvas.contains(document.activeElement),
      selected = new Set(State.selection?.sites);
    boxes = [];
    drawControls(!root.weight || layOut(canvas.clientWidth));
    drawMatches();
    canvas.classList.toggle("searching", Boolean(matches));
    canvas.style.height = `${boxes.length ? (boxes.at(-1).row + 1) * ROW : 0}px`;
    Dom.fill(
      canvas,
      boxes.map((box) => drawBox(box, selected)),
    );
    drawKey();
    byId("flame-empty").hidden = boxes.length > 0;
    boxFor(currentMatch())?.element.classList.add("current");
    drawCursor(hadFocus);
  }

  /* Scrolls the graph alone, to a matching frame if there is one. */
  function scrollToNews() {
    const box =
      boxFor(currentMatch()) ?? boxes.find((box) => matches && !box.isAbove && matchClass(box));
    const scroller = byId("flame-scroll"),
      top = (box?.row ?? 0) * ROW;
    scroller.scrollTop =
      top + 2 * ROW > scroller.clientHeight ? top - scroller.clientHeight / 2 : 0;
  }

  let chosenNode; /* Its address alone would lose the groups above it. */
  function zoom(node) {
    chosenNode = node;
    Dom.hideTooltip();
    State.change({zoom: Tree.addressOf(node), match: 0, ...State.firstOf("frame")});
  }

  const zoomOut = () => State.change({pivot: -1, ...UNZOOMED});

  function choose(box) {
    State.change({frame: Tree.addressOf(box.node)});
    cursor.element.focus();
  }

  function update(touches) {
    if (!touches(DRAWN_FIELDS)) return drawCursor();
    if (touches(TREE_FIELDS)) root = Tree.build(State);
    if (touches([...TREE_FIELDS, "search"])) matches = Matches.find(root, State.search);
    if (touches([...TREE_FIELDS, "zoom"])) {
      const isChosen = chosenNode?.view === root.view && Tree.addressOf(chosenNode) === State.zoom;
      zoomed = isChosen ? chosenNode : Tree.nodeAt(root, State.zoom);
    }
    draw();
    if (touches(["zoom", "search", "match"])) scrollToNews();
  }

  /* The widest view in which the node is wide enough to read, and not too deep to be drawn. */
  const zoomFor = (node) =>
    Tree.addressOf(
      Tree.ancestry(node).find(
        (above) =>
          node.weight >= above.weight * LEAST_SHARE_SHOWN &&
          node.level - above.level < MOST_ROWS / 10,
      ),
    );

  function stepMatch(by, takesFocus) {
    const places = matches ? Matches.places(matches) : [];
    if (!places.length) return;
    const index = ((State.match || (by > 0 ? 0 : 1)) - 1 + by + places.length) % places.length;
    const node = Tree.nodeOf(root, places[index].site, places[index].level);
    const values = {match: index + 1, zoom: zoomFor(node), ...State.firstOf("frame")};
    if (takesFocus) Address.visit("flame", values);
    else State.change(values);
    if (takesFocus) cursor.element.focus();
  }

  /* A search leaves a zoom that would hide all that it finds. */
  function withSearch(query) {
    const found = zoomed !== root && Matches.find(root, query);
    const isHidden = found && !found.isEmpty && !Matches.leadsTo(found, zoomed);
    return isHidden ? UNZOOMED : {match: 0};
  }

  function neighbour(key) {
    const index = boxes.indexOf(cursor),
      inRow = (box) => (box?.row === cursor.row ? box : cursor);
    const isInLine = !cursor.parent;
    switch (key) {
      case "ArrowLeft":
        return inRow(boxes[index - 1]);
      case "ArrowRight":
        return inRow(boxes[index + 1]);
      case "ArrowUp":
        return cursor.parent ?? boxes[index - 1] ?? cursor;
      case "ArrowDown":
        return (isInLine ? boxes[index + 1] : boxes.find((box) => box.parent === cursor)) ?? cursor;
      case "Home":
        return boxes[0];
      default:
        return null;
    }
  }

  function onKey(event) {
    if (!cursor || event.altKey || event.metaKey || event.ctrlKey) return;
    const next = neighbour(event.key);
    if (next) choose(next);
    else if (event.key === "Enter" || event.key === " ") zoom(cursor.node);
    else return;
    event.preventDefault();
  }

  function onHover(event) {
    const {node, skipped} = boxOf.get(event.target.closest(".frame")) ?? {};
    if (!node) return Dom.hideTooltip();
    if (skipped) {
      const names = skipped.slice(-MOST_ABOVE).map((one) => Names.short(nameOf(one), 60));
      if (skipped.length > names.length) names.unshift("…");
      return Dom.showTooltip(event, ...names.map((name) => html("div.name", {}, name)));
    }
    const source = "owner" in node && !node.hasManyLines && Data.frame(node.frame).source;
    Dom.showTooltip(
      event,
      html("div.name", {}, Names.markUp(Names.folder([nameOf(node)])(nameOf(node)))),
      html(
        "div.muted",
        {},
        "owner" in node && Detail.language(Data.frame(node.frame)),
        placeOf(node),
      ),
      source && html("div.clip", {}, html("code", {}, source)),
      html(
        "div",
        {},
        html("b", {}, amount(node)),
        ` in ${Format.plural(node.sites.length, "call path")}`,
      ),
      html("div.muted", {}, Noise.describe(intervalOf(node))),
      html("div.muted", {}, cutOf(node)),
    );
  }

  function start(watch) {
    const onClick = (id, listener) => byId(id).addEventListener("click", listener);
    onClick("frames", (event) => {
      const box = boxOf.get(event.target.closest(".frame"));
      if (!box) return;
      zoom(box.node);
      drawCursor(true);
    });
    for (const direction of ["callers", "callees"]) {
      onClick(`flame-${direction}`, () => {
        State.change({direction, pivot: cursor.node.owner, ...UNZOOMED});
        choose(boxes[1]);
      });
    }
    onClick("flame-rows", () => {
      Address.visit("table", {filter: Query.ofFunction(cursor.node.owner)});
      byId("table-filter").focus();
    });
    onClick("flame-reset", () => State.change({search: "", pivot: -1, ...UNZOOMED}));
    onClick("flame-previous", () => stepMatch(-1));
    onClick("flame-next", () => stepMatch(1));
    Address.bind(byId("flame-search"), "search", withSearch);
    byId("flame-search").addEventListener("keydown", (event) => {
      if (event.key === "Enter") stepMatch(event.shiftKey ? -1 : 1);
    });
    Dom.set(canvas, {keydown: onKey, pointermove: onHover, pointerleave: Dom.hideTooltip});
    watch([...DRAWN_FIELDS, "frame"], update);
    Dom.onResize(canvas, () => Data.siteCount && draw());
  }

  /* Goes to the selection's frame. The measure changes only if that frame has nothing of it, and the
   * table's order stays even then. Callers lacks the wrappers, so it pivots on one. */
  function reveal() {
    const {sites, frame} = State.selection,
      owner = Data.functionOf[frame];
    const passes = (site) => Data.stackOf(site).some((one) => Data.functionOf[one] === owner);
    const siteIn = (measure) => {
      const values = measure.values();
      return sites.find((site) => values[site] && passes(site));
    };
    const measure = [Measures.current(), ...Measures.list].find((one) => siteIn(one) !== undefined);
    if (!measure) return {find: () => null};
    const site = siteIn(measure),
      values = {measure: measure.name, pivot: -1, match: 0};
    if (measure.name !== State.measure) values.sort = Table.sortedColumn();
    if (!Data.frames.python[frame]) values.frames = "all";
    let tree = Tree.build({...State, ...values});
    if (!Tree.levelOf(tree.view, site, owner)) {
      values.pivot = owner;
      tree = Tree.build({...State, ...values});
    }
    const node = Tree.nodeOf(tree, site, Tree.levelOf(tree.view, site, owner));
    return {
      values: {...values, zoom: zoomFor(node), frame: Tree.addressOf(node)},
      find: () => cursor.element,
    };
  }

  const place = () => cursor && {control: cursor.element, whole: cursor.element};

  return {start, reveal, place, stepMatch, zoomOut};
})();
