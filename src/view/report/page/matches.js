/* What a search finds in the flame graph's tree. */
const Matches = (() => {
  /* Null if the query is empty. `frames` says of each frame whether it matches, and `deepest` gives
   * each site's last level with a match, or 0. A match among the wrappers that Callers leaves out
   * counts for the blamed function, and is noted in `wrapped`. */
  function find(root, text) {
    const frames = Query.of(text)?.frames();
    if (!frames) return null;
    const deepest = new Uint32Array(Data.siteCount),
      wrapped = new Set();
    let value = 0;
    for (const site of root.sites) {
      const isWrapped = Tree.hidesWrapper(root.view, site, frames);
      if (isWrapped) wrapped.add(site);
      deepest[site] = Tree.lastLevelOf(root.view, site, frames) || Number(isWrapped);
      if (deepest[site]) value += root.view.values[site];
    }
    return {root, frames, deepest, wrapped, value, isEmpty: !deepest.some(Boolean)};
  }

  /* A node joins the lines of its function, and any of them may be the one that is sought. */
  const includes = ({frames}, node) =>
    "owner" in node &&
    (node.hasManyLines
      ? node.sites.some((site) => frames[Tree.frameAt(node.view, site, node.level - 1)])
      : frames[node.frame]);

  const wraps = ({wrapped}, node) =>
    node.level === 1 && node.sites.some((site) => wrapped.has(site));

  /* Whether the node is a match, or has one under it. */
  function leadsTo({deepest}, node) {
    const level = node.members ? node.members[0].level : node.level || 1;
    return node.sites.some((site) => deepest[site] >= level);
  }

  /* The matching nodes as {site, level}, widest first. Of a recursion only the outermost counts. The
   * tree is not opened for this: a node is known by a hash of the functions above it. */
  function listPlaces({root, frames, deepest, wrapped}) {
    const places = new Map();
    for (const site of root.sites) {
      const seen = new Set();
      for (let level = 1, low = 0, high = 0; level <= deepest[site]; level++) {
        const frame = Tree.frameAt(root.view, site, level - 1),
          owner = Data.functionOf[frame];
        low = Math.imul(low ^ (low >>> 15) ^ (owner + 1), 0x9e3779b1);
        high = Math.imul(high ^ (high >>> 13) ^ (owner + 1), 0x85ebca6b);
        const isMatch = frames[frame] || (level === 1 && wrapped.has(site));
        if (!isMatch || seen.has(owner)) continue;
        seen.add(owner);
        const key = (high >>> 11) * 2 ** 32 + (low >>> 0);
        const place = places.get(key) ?? places.set(key, {site, level, weight: 0}).get(key);
        place.weight += Math.abs(root.view.values[site]);
      }
    }
    return [...places.values()].sort((a, b) => b.weight - a.weight);
  }

  const places = (matches) => (matches.places ??= listPlaces(matches));

  return {find, includes, wraps, leadsTo, places};
})();
