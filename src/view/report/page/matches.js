/* What a search finds in the flame graph's tree. */
const Matches = (() => {
  /* Null if the query is empty. `frames` says of each frame whether it matches, and `deepest` gives
   * each site's last level with a match, or 0. */
  function find(root, query) {
    const strings = Data.matchStrings(query);
    if (!strings) return null;
    const frames = Data.matchFrames(strings),
      deepest = new Uint32Array(Data.siteCount);
    let value = 0;
    for (const site of root.sites) {
      for (let level = 0, frame; (frame = Tree.frameAt(root.view, site, level++)) !== undefined;)
        if (frames[frame]) deepest[site] = level;
      if (deepest[site]) value += root.view.values[site];
    }
    return {root, frames, deepest, value, isEmpty: !deepest.some(Boolean)};
  }

  /* Whether the node is a match, or has one under it. */
  function leadsTo({deepest}, node) {
    const level = node.members ? node.members[0].level : node.level || 1;
    return node.sites.some((site) => deepest[site] >= level);
  }

  /* The matching nodes as {site, level}, widest first. Of a recursion only the outermost counts. The
   * tree is not opened for this: a node is known by a hash of the functions above it. */
  function listPlaces({root, frames, deepest}) {
    const places = new Map();
    for (const site of root.sites) {
      const seen = new Set();
      for (let level = 1, low = 0, high = 0; level <= deepest[site]; level++) {
        const frame = Tree.frameAt(root.view, site, level - 1),
          owner = Data.functionOf[frame];
        low = Math.imul(low ^ (low >>> 15) ^ (owner + 1), 0x9e3779b1);
        high = Math.imul(high ^ (high >>> 13) ^ (owner + 1), 0x85ebca6b);
        if (!frames[frame] || seen.has(owner)) continue;
        seen.add(owner);
        const key = (high >>> 11) * 2 ** 32 + (low >>> 0);
        const place = places.get(key) ?? places.set(key, {site, level, weight: 0}).get(key);
        place.weight += Math.abs(root.view.values[site]);
      }
    }
    return [...places.values()].sort((a, b) => b.weight - a.weight);
  }

  return {find, leadsTo, places: (matches) => (matches.places ??= listPlaces(matches))};
})();
