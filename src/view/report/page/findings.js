/* The open profile's findings, and how much of each site belongs to which. A site is in two if it
 * has lost some blocks and holds many others. */
const Findings = (() => {
  /* For a site's worse finding and for its other one: {findings, bytes}, both by site. */
  let layers;

  function read() {
    const table = Data.run?.findings ?? {sites: []},
      keys = Object.keys(table);
    return table.sites.map((sites, index) => {
      const finding = {index, frame: Data.blamedFrame(sites[0]), ownSites: []};
      for (const key of keys) finding[key] = table[key][index];
      finding.verdict = Data.strings[finding.verdict];
      finding.reach = Data.strings[finding.reach];
      return finding;
    });
  }

  /* Shares each finding's live bytes out among its sites. */
  function shareOut(list) {
    const live = Data.liveAt(Data.run.end),
      lost = Data.measures.find(({name}) => name === "lost_space")?.values;
    const layerOf = (finding, site) => layers[layers[0].findings[site] === finding ? 0 : 1];
    const weigh = (finding, site) => {
      if (!layers[1].findings[site] || !lost) return live[site];
      return finding.lost ? lost[site] : Math.max(0, live[site] - lost[site]);
    };
    for (const finding of list) {
      const whole = finding.sites.reduce((sum, site) => sum + weigh(finding, site), 0);
      for (const site of finding.sites)
        layerOf(finding, site).bytes[site] =
          finding.live * (whole ? weigh(finding, site) / whole : site === finding.sites[0]);
    }
  }

  /* The finding that has most of the site. */
  const mainOf = (site) =>
    layers[layers[1].bytes[site] > layers[0].bytes[site] ? 1 : 0].findings[site];

  function open() {
    const list = (findings.list = read());
    layers = [0, 1].map(() => ({
      findings: new Array(Data.siteCount),
      bytes: new Float64Array(Data.siteCount),
    }));
    for (const finding of list)
      for (const site of finding.sites)
        layers[layers[0].findings[site] ? 1 : 0].findings[site] = finding;
    if (list.length) shareOut(list);
    for (const finding of list)
      finding.ownSites = finding.sites.filter((site) => mainOf(site) === finding);
  }

  /* What the sites hold at the run's end, as {finding, bytes}, worst first. */
  function partsOf(sites) {
    const bytes = new Map();
    for (const site of sites)
      for (const layer of layers) {
        const finding = layer.findings[site];
        const hasShare = layer.bytes[site] > 0 || mainOf(site) === finding;
        if (finding && hasShare) bytes.set(finding, (bytes.get(finding) ?? 0) + layer.bytes[site]);
      }
    return Array.from(bytes, ([finding, bytes]) => ({finding, bytes})).sort(
      (a, b) => a.finding.index - b.finding.index,
    );
  }

  /* From 0 to 1. */
  function leakedShare(site) {
    const [worse, other] = layers;
    if (worse.findings[site]?.verdict !== "leak") return 0;
    return !other.bytes[site] || other.findings[site].verdict === "leak"
      ? 1
      : worse.bytes[site] / (worse.bytes[site] + other.bytes[site]);
  }

  const findings = {
    list: [],
    open,
    partsOf,
    leakedShare,
    worstOf: (sites) => partsOf(sites)[0]?.finding,
    mayGrow: ({verdict}) => ["leak", "growing", "unsure"].includes(verdict),
  };
  return findings;
})();
