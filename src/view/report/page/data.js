/* The profile, as view/report/report_data.h lays it out, and the questions that the views ask of it. */
const Data = (() => {
  const raw = JSON.parse(byId("data").textContent);
  byId("data").remove();
  const {strings, frames, nodes, sites, run} = raw;
  const siteCount = sites.node.length;
  const moments = run?.moments,
    momentCount = moments?.elapsed.length ?? 0;

  /* Site i has the frames stacks[starts[i]] up to stacks[starts[i + 1]], leaf first. */
  const starts = new Uint32Array(siteCount + 1);
  const depths = new Uint32Array(nodes.frame.length);
  nodes.back.forEach((back, node) => {
    depths[node] = back ? depths[node - back] + 1 : 1;
  });
  sites.node.forEach((node, site) => {
    starts[site + 1] = starts[site] + depths[node];
  });
  const stacks = new Uint32Array(starts[siteCount]);
  sites.node.forEach((node, site) => {
    for (let at = starts[site]; at < starts[site + 1]; node -= nodes.back[node])
      stacks[at++] = nodes.frame[node];
  });

  /* A function is known by the first of its frames. Namesakes in other files are other functions,
   * and so is each anonymous one. */
  const firstFrames = new Map();
  const functionOf = frames.function.map((name, index) => {
    const line = strings[name] === "(anonymous)" ? frames.line[index] : 0;
    const key = `${name} ${frames.file[index]} ${frames.module[index]} ${line}`;
    return firstFrames.get(key) ?? firstFrames.set(key, index).get(key);
  });

  const stackOf = (site) => stacks.subarray(starts[site], starts[site + 1]);
  const blamedFrame = (site) => stacks[starts[site] + sites.blamed[site]];

  function frame(index) {
    const file = strings[frames.file[index]],
      module = strings[frames.module[index]];
    const line = frames.line[index] ? `:${frames.line[index]}` : "";
    const name = strings[frames.function[index]],
      moduleName = Format.basename(module);
    return {
      name,
      file,
      module,
      place: file
        ? Format.basename(file) + line
        : name.startsWith(`${moduleName}+`)
          ? ""
          : moduleName,
      fullPlace: file ? file + line : module,
      source: strings[frames.source[index]],
      inlined: Boolean(frames.inlined[index]),
    };
  }

  /* Calls visit(moment, step) for each change of the site's live bytes, up to the moment `last`. */
  function eachChange(site, last, visit) {
    const text = run.histories[site];
    let at = 0;
    const take = () => {
      for (let number = 0, scale = 1; ; scale *= 32) {
        const digit = text.charCodeAt(at++) - 63;
        number += (digit & 31) * scale;
        if (digit < 32) return number;
      }
    };
    for (let moment = 0; at < text.length;) {
      const head = take();
      moment += head >> 1;
      if (moment > last) return;
      visit(moment, head & 1 ? -take() : take());
    }
  }

  /* The live bytes of some sites together, at each moment. */
  function history(members) {
    const live = new Float64Array(momentCount);
    const add = (moment, step) => {
      live[moment] += step;
    };
    for (const site of members) eachChange(site, momentCount, add);
    for (let moment = 1; moment < momentCount; moment++) live[moment] += live[moment - 1];
    return live;
  }

  const recentMoments = new Map();
  function liveAt(moment) {
    const live = recentMoments.get(moment) ?? new Float64Array(siteCount);
    if (!recentMoments.delete(moment)) {
      let site = 0;
      const add = (_, step) => {
        live[site] += step;
      };
      for (; site < siteCount; site++) eachChange(site, moment, add);
    }
    recentMoments.set(moment, live);
    if (recentMoments.size > 4) recentMoments.delete(recentMoments.keys().next().value);
    return live;
  }

  const findings = [],
    findingOf = new Array(siteCount);
  run?.findings.sites.forEach((members, index) => {
    const finding = {index};
    for (const key in run.findings) finding[key] = run.findings[key][index];
    finding.verdict = strings[finding.verdict];
    finding.frame = blamedFrame(members[0]);
    for (const site of members) findingOf[site] ??= finding; // The worst.
    findings.push(finding);
  });

  /* Which strings hold the query, or one of its alternatives between bars. Null if it is empty. */
  let lowerStrings;
  function matchStrings(query) {
    const words = query
      .toLowerCase()
      .split(/(?<!operator\|?)\|/)
      .map((word) => word.trim())
      .filter(Boolean);
    if (!words.length) return null;
    lowerStrings ??= strings.map((text) => text.toLowerCase());
    return lowerStrings.map((text) => words.some((word) => text.includes(word)));
  }

  const matchFrames = (matches) =>
    frames.function.map(
      (name, index) =>
        matches[name] || matches[frames.file[index]] || matches[frames.module[index]],
    );

  const momentTime = (moment) =>
    run.timed ? Format.seconds(moments.elapsed[moment]) : `snapshot ${moments.elapsed[moment] + 1}`;

  return {
    ...raw,
    siteCount,
    moments,
    momentCount,
    starts,
    stacks,
    functionOf,
    findings,
    findingOf,
    hasTimeline: momentCount > 1,
    stackOf,
    blamedFrame,
    frame,
    history,
    liveAt,
    matchStrings,
    matchFrames,
    momentTime,
    sum: (values, members) => members.reduce((total, site) => total + values[site], 0),
  };
})();
