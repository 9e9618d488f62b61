/* The documents of view/report/report_data.h, and the questions that the views ask of them. Data has
 * the fields of the head, and those of the one profile that is open. */
const Data = (() => {
  const head = JSON.parse(byId("data").textContent);
  const profiles = [...document.querySelectorAll("script.profile")];
  const {strings, frames} = head;
  const packed = new Packed(),
    recentMoments = new Map();

  /* A function is known by the first of its frames. Namesakes in other files are other functions,
   * and so is each anonymous one. */
  const firstFrames = new Map();
  const functionOf = frames.function.map((name, index) => {
    const line = ["(anonymous)", "<lambda>"].includes(strings[name]) ? frames.line[index] : 0;
    const key = `${name} ${frames.file[index]} ${frames.module[index]} ${line}`;
    return firstFrames.get(key) ?? firstFrames.set(key, index).get(key);
  });

  /* Site i has the frames stacks[starts[i]] up to stacks[starts[i + 1]], leaf first. */
  function unpackStacks(nodes, leaves) {
    const [frameOf, backs, depths] = [0, 1, 2].map(() => new Uint32Array(nodes.length / 2));
    packed.open(nodes);
    for (let node = 0; !packed.isDone; node++) {
      frameOf[node] = packed.number();
      backs[node] = packed.number();
      depths[node] = backs[node] ? depths[node - backs[node]] + 1 : 1;
    }
    const starts = new Uint32Array(leaves.length + 1);
    leaves.forEach((node, site) => {
      starts[site + 1] = starts[site] + depths[node];
    });
    const stacks = new Uint32Array(starts[leaves.length]);
    leaves.forEach((node, site) => {
      for (let at = starts[site]; at < starts[site + 1]; node -= backs[node])
        stacks[at++] = frameOf[node];
    });
    return {starts, stacks};
  }

  function open(index) {
    const profile = JSON.parse(profiles[index].textContent);
    const {run, sites, change, headline, ending} = profile;
    const momentCount = run?.moments.elapsed.length ?? 0;
    const {starts, stacks} = unpackStacks(profile.nodes, sites.node);
    recentMoments.clear();
    Object.assign(data, profile, {
      run,
      change,
      headline,
      ending,
      starts,
      stacks,
      pathCounts: null,
      momentCount,
      moments: run?.moments,
      siteCount: sites.node.length,
      hasTimeline: momentCount > 1,
      hasPython: frames.python.includes(1) && stacks.some((frame) => frames.python[frame]),
    });
  }

  const stackOf = (site) => data.stacks.subarray(data.starts[site], data.starts[site + 1]);
  const blamedFrame = (site) => data.stacks[data.starts[site] + data.sites.blamed[site]];

  /* How many sites are blamed on the frame. */
  function pathCountOf(frame) {
    if (!data.pathCounts) {
      data.pathCounts = new Uint32Array(functionOf.length);
      for (let site = 0; site < data.siteCount; site++) data.pathCounts[blamedFrame(site)]++;
    }
    return data.pathCounts[frame];
  }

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
      isPython: Boolean(frames.python[index]),
    };
  }

  /* The live bytes of some sites together, at each moment. */
  function history(members) {
    const live = new Float64Array(data.momentCount);
    for (const site of members) {
      packed.open(data.run.histories[site]);
      for (let moment = 0; !packed.isDone;) {
        moment += packed.number();
        live[moment] += packed.step();
      }
    }
    for (let moment = 1; moment < live.length; moment++) live[moment] += live[moment - 1];
    return live;
  }

  function readLive(last) {
    const live = new Float64Array(data.siteCount);
    data.run.histories?.forEach((text, site) => {
      packed.open(text);
      for (let moment = 0; !packed.isDone && (moment += packed.number()) <= last;)
        live[site] += packed.step();
    });
    return live;
  }

  /* The live bytes of each site. */
  function liveAt(moment) {
    const live = recentMoments.get(moment) ?? readLive(moment);
    recentMoments.delete(moment);
    recentMoments.set(moment, live);
    if (recentMoments.size > 4) recentMoments.delete(recentMoments.keys().next().value);
    return live;
  }

  /* Moments that would read alike get more digits, and the one after a teardown says so. */
  function momentTime(moment) {
    const {elapsed, trigger} = data.moments,
      time = elapsed[moment];
    if (!data.run.timed) return `snapshot ${time + 1}`;
    const text = Format.seconds(time),
      isAlike = (other) => other in elapsed && Format.seconds(elapsed[other]) === text;
    const shown = [moment - 1, moment + 1].some(isAlike) ? `${+time.toFixed(3)} s` : text;
    return moment > data.run.end && trigger[moment] === "exit" ? `exit, ${shown}` : shown;
  }

  /* Processes go by their pid, and a later one with the same pid also by a number. */
  const uses = new Map();
  const processKeys = (head.processes?.pid ?? [0]).map((pid) => {
    uses.set(pid, (uses.get(pid) ?? 0) + 1);
    return uses.get(pid) > 1 ? `${pid}.${uses.get(pid)}` : `${pid}`;
  });

  const data = {
    ...head,
    processKeys,
    functionOf,
    open,
    stackOf,
    blamedFrame,
    pathCountOf,
    frame,
    history,
    liveAt,
    momentTime,
    sum: (values, members) => members.reduce((total, site) => total + values[site], 0),
  };
  return data;
})();
