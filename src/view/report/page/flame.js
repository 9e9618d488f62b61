/* The flame graph. Only frames wide enough to see are in the page. */
const Flame = (() => {
  const ROW = 22,
    LETTER_WIDTH = 7.3,
    LEAST_WIDTH = 4,
    MOST_FRAMES = 3000,
    MOST_ROWS = 300,
    MOST_ABOVE = 12;
  const canvas = byId("frames"),
    boxOf = new WeakMap();
  let upward = false,
    pivot = null;
  let root,
    zoomed,
    cursor,
    boxes = [];
  let matches = null; /* For each frame, while there is a search. */

  const nameOf = (node) =>
    node.members
      ? `${Format.count(node.members.length)} smaller`
      : node.parent
        ? Data.frame(node.owner).name
        : "all";
  const isSigned = () => Measures.current().signed;

  function placeOf(node) {
    if (!("owner" in node)) return "";
    const frame = Data.frame(node.frame);
    return node.hasManyLines ? Format.basename(frame.file || frame.module) : frame.place;
  }

  function amount(node) {
    const shown = Measures.current().show(node.value);
    return isSigned() ? shown : `${shown}, ${Format.percent(node.weight, root.weight)}`;
  }

  function isMatch(node) {
    if (node.members) return node.members.some(isMatch);
    return "owner" in node && matches[node.frame];
  }

  function tone(node) {
    if (node.members) return "rest";
    if (isSigned())
      return Math.abs(node.value) < node.weight / 5
        ? "library"
        : node.value > 0
          ? "grew"
          : "shrank";
    if (!node.parent) return "library";
    if (node.leaked > node.weight / 2) return "grew";
    return Data.frames.library[node.frame] ? "library" : "own";
  }

  /* Breadth first, so that if the frames are too many it is the deepest that wait for a zoom. */
  function layOut(width) {
    const line = Tree.ancestry(zoomed),
      above = line.length > MOST_ABOVE ? [root, ...line.slice(1 - MOST_ABOVE)] : line;
    boxes = above.map((node, row) => ({node, row, left: 0, width, isAbove: node !== zoomed}));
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
        boxes.push({node, row: parent.row + 1, left, width: node.weight * scale, parent});
        left += node.weight * scale;
      }
    }
    return true;
  }

  function drawBox(box, selected) {
    const {node} = box,
      isSelected = node.parent && selected.size && node.sites.some((site) => selected.has(site));
    const name = nameOf(node),
      letters = (box.width - 6) / LETTER_WIDTH;
    const classes = [
      box.isAbove ? "above" : tone(node),
      isSelected && "selected",
      matches && isMatch(node) && "match",
    ];
    box.element = html(
      ["div.frame", ...classes.filter(Boolean)].join("."),
      {
        role: "treeitem",
        tabindex: -1,
        "aria-level": box.row + 1,
        "aria-label": `${name}, ${amount(node)}`,
        style: {
          left: `${box.left}px`,
          top: `${box.row * ROW}px`,
          width: `${Math.max(1, box.width - 1)}px`,
        },
      },
      letters > 3 && Format.brief(name, letters),
      letters > name.length + 10 && html("span", {}, Measures.current().show(node.value)),
    );
    boxOf.set(box.element, box);
    return box.element;
  }

  function moveCursor(box, takesFocus) {
    cursor?.element.setAttribute("tabindex", -1);
    cursor = box;
    box?.element.setAttribute("tabindex", 0);
    if (takesFocus) box?.element.focus({preventScroll: takesFocus === "in place"});
    const node = box?.node,
      isFunction = Boolean(node) && "owner" in node;
    Dom.fill(
      byId("flame-detail"),
      node && [
        html("span.name", {}, nameOf(node)),
        html("span.muted", {}, ` ${placeOf(node)} `),
        amount(node),
      ],
    );
    for (const id of ["flame-callers", "flame-callees", "flame-rows"])
      byId(id).disabled = !isFunction;
  }

  function drawCaption(isWhole) {
    const entry = (color, label) => html("span", {}, Dom.swatch(color), label);
    Dom.fill(
      byId("flame-caption"),
      Measures.current().caption(),
      pivot !== null && [
        upward ? ": callers of " : ": callees of ",
        html("span.name", {}, Data.frame(pivot).name),
      ],
      !isWhole && html("span.muted", {}, " (zoom in for deeper frames)"),
    );
    Dom.fill(
      byId("flame-key"),
      html(
        "span.key",
        {},
        isSigned()
          ? [
              entry("frame-grew", "grew"),
              entry("frame-shrank", "shrank"),
              entry("frame-library", "both"),
            ]
          : [
              root.leaked > 0 && entry("frame-grew", "mostly leaks"),
              Data.frames.library.includes(1) && [
                entry("frame-own", "program"),
                entry("frame-library", "libraries"),
              ],
            ],
      ),
    );
    let matched = 0;
    for (const site of matches ? root.sites : [])
      if (Data.stackOf(site).some((frame) => matches[frame])) matched += root.view.values[site];
    Dom.fill(
      byId("flame-matches"),
      matches && (matched ? `Matches: ${amount({value: matched, weight: matched})}` : "No matches"),
    );
    Dom.choice(
      byId("flame-direction"),
      [
        ["callees", "Callees"],
        ["callers", "Callers"],
      ],
      upward ? "callers" : "callees",
      (direction) => turn(direction === "callers", pivot),
    );
    Dom.choice(
      byId("flame-measure"),
      Measures.list.map(({name, label}) => [name, label]),
      State.measure,
      (measure) => State.change({measure}),
    );
    byId("flame-measure").hidden = Measures.list.length < 2;
  }

  function draw() {
    const hadFocus = canvas.contains(document.activeElement),
      selected = new Set(State.selection?.sites);
    boxes = [];
    drawCaption(!root.weight || layOut(canvas.clientWidth));
    canvas.classList.toggle("searching", Boolean(matches));
    canvas.style.height = `${boxes.length ? (boxes.at(-1).row + 1) * ROW : 0}px`;
    Dom.fill(
      canvas,
      boxes.map((box) => drawBox(box, selected)),
    );
    byId("flame-empty").hidden = boxes.length > 0;
    const boxFor = (node) => boxes.find((box) => box.node === node);
    moveCursor(boxFor(cursor?.node) ?? boxFor(zoomed), hadFocus && "in place");
  }

  function rebuild(keepsZoom) {
    root = Tree.build(Measures.current().values(), upward, pivot);
    zoomed = keepsZoom ? Tree.counterpart(zoomed, root) : root;
    draw();
  }

  function turn(toCallers, owner) {
    [upward, pivot] = [toCallers, owner];
    rebuild(false);
  }

  function zoom(node) {
    zoomed = node;
    Dom.hideTooltip();
    draw();
    byId("flame-scroll").scrollTop = 0;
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
    if (next) moveCursor(next, true);
    else if (event.key === "Enter" || event.key === " ") zoom(cursor.node);
    else if (event.key === "Escape" && (zoomed !== root || pivot !== null)) turn(upward, null);
    else return;
    event.preventDefault();
  }

  function onHover(event) {
    const node = boxOf.get(event.target.closest(".frame"))?.node;
    if (!node) return Dom.hideTooltip();
    const source = "owner" in node && !node.hasManyLines && Data.frame(node.frame).source;
    Dom.showTooltip(
      event,
      html("div.name", {}, nameOf(node)),
      html("div.muted", {}, placeOf(node)),
      source && html("div.clip", {}, html("code", {}, source)),
      html(
        "div",
        {},
        html("b", {}, amount(node)),
        ` in ${Format.plural(node.sites.length, "call path")}`,
      ),
    );
  }

  function start() {
    const onClick = (id, listener) => byId(id).addEventListener("click", listener);
    onClick("frames", (event) => {
      const box = boxOf.get(event.target.closest(".frame"));
      if (!box) return;
      moveCursor(box, "in place");
      zoom(box.node);
    });
    for (const [id, toCallers] of [
      ["flame-callers", true],
      ["flame-callees", false],
    ]) {
      onClick(id, () => {
        turn(toCallers, cursor.node.owner);
        moveCursor(boxes[1], true);
      });
    }
    onClick("flame-rows", () => Table.filter(nameOf(cursor.node)));
    onClick("flame-reset", () => {
      byId("flame-search").value = "";
      matches = null;
      turn(upward, null);
    });
    byId("flame-search").addEventListener("input", (event) => {
      const found = Data.matchStrings(event.target.value);
      matches = found && Data.matchFrames(found);
      draw();
    });
    Dom.set(canvas, {keydown: onKey, pointermove: onHover, pointerleave: Dom.hideTooltip});
    State.watch(["measure", "from", "to"], () => rebuild(true));
    State.watch(["selection"], draw);
    rebuild(false);
    Dom.onResize(canvas, draw);
  }

  /* Zooms to the selection's blamed frame, in a measure where it has something to show. */
  function reveal() {
    const {sites} = State.selection,
      shows = (measure) => {
        const values = measure.values();
        return sites.find((site) => values[site]);
      };
    const measure = [Measures.current(), ...Measures.list].find(
      (candidate) => shows(candidate) !== undefined,
    );
    if (!measure) return null;
    State.change({measure: measure.name});
    turn(upward, null);
    const site = shows(measure),
      owner = Data.functionOf[State.selection.frame];
    let node = root;
    while (node && node.owner !== owner)
      node = Tree.children(node).find((child) => child.sites.includes(site));
    if (!node) return null;
    if (node.weight < root.weight / 20) zoom(node);
    moveCursor(boxes.find((box) => box.node === node) ?? cursor);
    return cursor.element;
  }

  return {start, reveal};
})();
