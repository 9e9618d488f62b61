/* Keeps the state in the page's address, as "#section?field=value&…", and each step in the browser's
 * history. The section is the one that the reader last used. */
const Address = (() => {
  /* A word typed, or a handle or the chosen frame moved by several keys, is one step. */
  const GRADUAL = ["search", "filter", "processes", "from", "to", "frame"];
  const STEP_MILLISECONDS = 1500;
  let section = "summary",
    lastStep = {},
    retry,
    placeIn;

  const textOf = (id, parameters) => `#${id}${String(parameters) && "?"}${parameters}`;

  function write(replaces) {
    const text = textOf(section, State.parameters());
    clearTimeout(retry);
    if (text === location.hash) return;
    try {
      history[replaces ? "replaceState" : "pushState"]({isKnown: true}, "", text);
    } catch {
      /* Browsers limit how often the history may change. */
      retry = setTimeout(write, STEP_MILLISECONDS, replaces);
    }
  }

  /* `change` alters the state and returns the fields that changed. The section in use stays where it
   * is on the screen, however those above it grow. */
  function record(change) {
    const element = byId(section),
      {top} = element.getBoundingClientRect();
    const changed = change();
    if (!changed.length) return;
    scrollBy(0, element.getBoundingClientRect().top - top);
    const field = !changed.includes("zoom") && GRADUAL.find((name) => changed.includes(name)),
      time = performance.now();
    write(field && field === lastStep.field && time - lastStep.time < STEP_MILLISECONDS);
    lastStep = {field, time};
  }

  function show() {
    if (section === "summary") scrollTo(0, 0);
    else byId(section).scrollIntoView();
  }

  /* Changes the state by `values`, and goes to a section, as one step. */
  function visit(id, values = {}) {
    section = id;
    State.change(values);
    write(false);
    show();
  }

  /* Shows what the reader was at and gives it the focus, so that keys go on from there. The browser
   * itself restores the scrolling of an entry that it has shown before. */
  function read() {
    const [, id, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
    clearTimeout(retry);
    lastStep = {};
    State.restore(new URLSearchParams(query));
    section = byId(id)?.matches("section:not([hidden])") ? id : "summary";
    const place = section !== "summary" && placeIn(section);
    if (!history.state?.isKnown) {
      show();
      for (const element of place ? [place.whole, place.control] : [])
        element.scrollIntoView({block: "nearest"});
      history.replaceState({isKnown: true}, "");
    }
    if (section !== "summary" && !byId(section).contains(document.activeElement))
      (place?.control ?? byId(section)).focus({preventScroll: true});
  }

  /* `findPlace(section)` gives what is chosen there, if anything, as {control, whole}. */
  function start(findPlace) {
    placeIn = findPlace;
    for (const type of ["pointerdown", "keydown", "input", "click"])
      document.addEventListener(
        type,
        (event) => {
          section = event.target.closest?.("section")?.id ?? section;
        },
        {capture: true},
      );
    addEventListener("popstate", read);
    read();
  }

  return {
    start,
    record,
    visit,
    section: () => section,
    ofProcess: (key) => textOf("summary", State.parametersFor(key)),

    /* Ties a "Show more" button to the field that counts a list's pages. Each page is as long as all
     * before it. Returns a function that gives the limit, and `focus` gets the first new index. */
    bindPages(button, field, size, focus) {
      const limit = () => size * 2 ** Math.max(0, State[field] - 1);
      button.addEventListener("click", () => {
        const firstNew = limit();
        State.change({[field]: State[field] + 1});
        focus(firstNew);
      });
      return limit;
    },

    /* Ties a text box to a field. `alsoSet(text)` gives the other fields that change with it. */
    bind(input, field, alsoSet = () => ({})) {
      input.addEventListener("input", () =>
        State.change({[field]: input.value, ...alsoSet(input.value)}),
      );
      State.watch([field], () => {
        if (input.value !== State[field]) input.value = State[field];
      });
    },
  };
})();
