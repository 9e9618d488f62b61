/* The call tree behind the flame graph. A node's children are worked out when first asked for. */
const Tree = (() => {
  const GROUPS = 10,
    MOST_UNGROUPED = 60;
  const {stacks, starts} = Data,
    functions = Data.functionOf;

  /* `weight` is a node's width: it counts growth and shrinkage alike. `owner`, its function, is
   * absent from the root and from groups. */
  const emptyNode = (fields) => ({sites: [], value: 0, weight: 0, leaked: 0, ...fields});

  function addSite(node, site, value) {
    node.sites.push(site);
    node.value += value;
    node.weight += Math.abs(value);
    if (Data.findingOf[site]?.verdict === "leak") node.leaked += Math.abs(value);
  }

  /* The index into `stacks` of the first frame under the root; null if the site lacks `pivot`. */
  function firstFrame(site, upward, pivot) {
    const leaf = starts[site],
      outermost = starts[site + 1] - 1;
    if (pivot === null) return upward ? leaf + Data.sites.blamed[site] : outermost;
    const step = upward ? 1 : -1;
    for (let at = upward ? leaf : outermost; at >= leaf && at <= outermost; at += step)
      if (functions[stacks[at]] === pivot) return at;
    return null;
  }

  /* Callees from the outermost frame, or with `upward` callers from the blamed one. With a `pivot`
   * function, only what it calls or what calls it. */
  function build(values, upward, pivot) {
    const view = {values, step: upward ? 1 : -1, firsts: new Uint32Array(Data.siteCount)};
    const root = emptyNode({view, level: 0});
    values.forEach((value, site) => {
      const first = value ? firstFrame(site, upward, pivot) : null;
      if (first === null) return;
      view.firsts[site] = first;
      addSite(root, site, value);
    });
    return root;
  }

  function split(node) {
    const {view, level} = node,
      byOwner = new Map();
    for (const site of node.sites) {
      const at = view.firsts[site] + view.step * level;
      if (at < starts[site] || at >= starts[site + 1]) continue;
      const frame = stacks[at],
        owner = functions[frame];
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

  /* The deepest node of another tree that has the same functions above it. */
  function counterpart(node, root) {
    for (const {owner} of ancestry(node).filter((step) => "owner" in step)) {
      const next = children(root).find((child) => child.owner === owner);
      if (!next) break;
      root = next;
    }
    return root;
  }

  return {build, children, group, ancestry, counterpart};
})();
