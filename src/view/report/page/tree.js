/* The call tree behind the flame graph. A node's children are worked out when first asked for. */
const Tree = (() => {
  const GROUPS = 10,
    MOST_UNGROUPED = 60;
  const functions = Data.functionOf;

  /* `weight` is a node's width: it counts growth and shrinkage alike. `owner`, its function, is
   * absent from the root and from groups. */
  const emptyNode = (fields) => ({sites: [], value: 0, weight: 0, leaked: 0, ...fields});

  function addSite(node, site, value) {
    node.sites.push(site);
    node.value += value;
    node.weight += Math.abs(value);
    node.leaked += Math.abs(value) * node.view.leakedShare(site);
  }

  /* Each stack with only its Python frames, or whole if it has none. */
  function pythonPaths() {
    const stacks = [],
      starts = [0],
      blamed = [],
      isPython = (frame) => Data.frames.python[frame];
    for (let site = 0; site < Data.siteCount; site++) {
      const whole = Data.stackOf(site),
        kept = whole.filter(isPython),
        inner = whole.subarray(0, Data.sites.blamed[site]);
      blamed.push(
        kept.length ? Math.min(inner.filter(isPython).length, kept.length - 1) : inner.length,
      );
      for (const frame of kept.length ? kept : whole) stacks.push(frame);
      starts.push(stacks.length);
    }
    return {stacks, starts, blamed};
  }

  /* The index into `stacks` of the first frame under the root; null if the site lacks `pivot`. */
  function firstFrame({stacks, starts, blamed, step}, site, pivot) {
    const leaf = starts[site],
      outermost = starts[site + 1] - 1;
    if (pivot < 0) return step > 0 ? leaf + blamed[site] : outermost;
    for (let at = step > 0 ? leaf : outermost; at >= leaf && at <= outermost; at += step)
      if (functions[stacks[at]] === pivot) return at;
    return null;
  }

  /* Callees from the outermost frame, or callers from the blamed one. With a `pivot` function, only
   * what it calls or what calls it. The arguments are fields of State. */
  function build({measure, direction, pivot, frames}) {
    const values = Measures.named(measure).values();
    const view = {
      ...(frames === "python"
        ? pythonPaths()
        : {stacks: Data.stacks, starts: Data.starts, blamed: Data.sites.blamed}),
      values,
      step: direction === "callers" ? 1 : -1,
      pivot,
      firsts: new Int32Array(Data.siteCount).fill(-1),
      leakedShare:
        measure === "lost_space"
          ? (site) => Math.ceil(Findings.leakedShare(site))
          : Findings.leakedShare,
    };
    const root = emptyNode({view, level: 0});
    values.forEach((value, site) => {
      view.firsts[site] = firstFrame(view, site, pivot) ?? -1;
      if (value && view.firsts[site] >= 0) addSite(root, site, value);
    });
    return root;
  }

  /* The site's frame that lies `level` frames under the first; undefined if it has none. */
  function frameAt({stacks, starts, firsts, step}, site, level) {
    const at = firsts[site] + step * level;
    return firsts[site] >= 0 && at >= starts[site] && at < starts[site + 1]
      ? stacks[at]
      : undefined;
  }

  /* The site's last level whose frame is one of `wanted`, or 0. That is a flag for each frame. */
  function lastLevelOf({stacks, starts, firsts, step}, site, wanted) {
    const last = step > 0 ? starts[site + 1] - 1 : starts[site];
    for (let level = step * (last - firsts[site]); level >= 0; level--)
      if (wanted[stacks[firsts[site] + step * level]]) return level + 1;
    return 0;
  }

  /* Whether one of them lies inside the blamed frame, where the view leaves it out. */
  function hidesWrapper({stacks, starts, firsts, step, pivot}, site, wanted) {
    for (let at = starts[site]; step > 0 && pivot < 0 && at < firsts[site]; at++)
      if (wanted[stacks[at]]) return true;
    return false;
  }

  /* The first level at which the site has this function; 0 if the view has it nowhere. */
  function levelOf(view, site, owner) {
    for (let level = 0, frame; (frame = frameAt(view, site, level++)) !== undefined;)
      if (functions[frame] === owner) return level;
    return 0;
  }

  function split(node) {
    const {view, level} = node,
      byOwner = new Map();
    for (const site of node.sites) {
      const frame = frameAt(view, site, level),
        owner = functions[frame];
      if (frame === undefined) continue;
      if (!byOwner.has(owner))
        byOwner.set(owner, emptyNode({view, level: level + 1, parent: node, owner, frame}));
      const child = byOwner.get(owner);
      if (child.frame !== frame) child.hasManyLines = true;
      addSite(child, site, view.values[site]);
    }
    return [...byOwner.values()].sort((a, b) => b.weight - a.weight);
  }

  /* Stands for siblings that are too narrow to draw. */
  function group(parent, members) {
    const node = emptyNode({view: parent.view, parent, members});
    for (const member of members)
      for (const site of member.sites) addSite(node, site, node.view.values[site]);
    return node;
  }

  /* A large group opens into smaller ones, so that every frame can be reached. */
  function open(node) {
    const {members} = node,
      size = Math.ceil(members.length / GROUPS);
    if (members.length <= MOST_UNGROUPED) return members;
    return Array.from({length: Math.ceil(members.length / size)}, (_, index) =>
      group(node, members.slice(index * size, (index + 1) * size)),
    );
  }

  const children = (node) => (node.children ??= node.members ? open(node) : split(node));

  /* From the root down to the node. */
  function ancestry(node) {
    const nodes = [];
    for (; node; node = node.parent) nodes.push(node);
    return nodes.reverse();
  }

  /* The node that a site passes through at a level, or the deepest above it that this tree has. */
  function nodeOf(root, site, level) {
    let node = root;
    while (node.level < level) {
      const owner = functions[frameAt(root.view, site, node.level)];
      const next = children(node).find((child) => child.owner === owner);
      if (!next) break;
      node = next;
    }
    return node;
  }

  /* "site.level", as for nodeOf, which holds in any measure. A group adds ".first.count" of that
   * node's children. */
  function addressOf(node) {
    if (!node.members) return node.parent ? `${node.sites[0]}.${node.level}` : "";
    const {parent} = node.members[0],
      first = children(parent).indexOf(node.members[0]);
    return `${parent.sites[0]}.${parent.level}.${first}.${node.members.length}`;
  }

  function nodeAt(root, address) {
    const [site, level = 0, first, count] = address.split(".").map(Number);
    const node = nodeOf(root, site, level);
    const members = count && node.level === level ? children(node).slice(first, first + count) : [];
    return members.length > 1 ? group(node, members) : node;
  }

  return {
    build,
    children,
    group,
    ancestry,
    frameAt,
    lastLevelOf,
    hidesWrapper,
    levelOf,
    nodeOf,
    addressOf,
    nodeAt,
  };
})();
