/* Builds elements. Strings only ever become text nodes and attribute values, never markup. */
const Dom = (() => {
  const byId = (id) => document.getElementById(id);
  const isPresent = (child) => child || child === 0;

  /* A function is an event listener, and `style` an object. False and null are left out. */
  function set(element, attributes) {
    for (const [name, value] of Object.entries(attributes)) {
      if (typeof value === "function") element.addEventListener(name, value);
      else if (name === "style")
        Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
      else if (isPresent(value)) element.setAttribute(name, value);
    }
    return element;
  }

  function fill(element, ...children) {
    element.replaceChildren();
    for (const child of children.flat(Infinity)) if (isPresent(child)) element.append(child);
    return element;
  }

  /* Fills it anew. Focus passes to the new element that has the same data-key. */
  function refill(element, ...children) {
    const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
    fill(element, ...children);
    if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({preventScroll: true});
  }

  /* "span.name.clip" is a span with two classes. */
  function make(create, selector, attributes, children) {
    const [tag, ...classes] = selector.split(".");
    const element = create(tag);
    element.classList.add(...classes.filter(Boolean));
    return fill(set(element, attributes), ...children);
  }

  const html = (selector, attributes = {}, ...children) =>
    make((tag) => document.createElement(tag), selector, attributes, children);
  const svg = (selector, attributes = {}, ...children) =>
    make(
      (tag) => document.createElementNS(byId("chart").namespaceURI, tag),
      selector,
      attributes,
      children,
    );

  /* One pressed button among several. `options` are [value, label] pairs. */
  function choice(element, options, current, choose) {
    refill(
      element,
      options.map(([value, label]) =>
        html(
          "button",
          {
            type: "button",
            "data-key": value,
            "aria-pressed": String(value === current),
            click: () => choose(value),
          },
          label,
        ),
      ),
    );
  }

  /* Shows the button only while some of a list is left out. */
  function more(button, shown, all) {
    button.hidden = all <= shown;
    button.textContent = `Show more (${Format.count(all - shown)} left)`;
  }

  function showTooltip(event, ...children) {
    const tip = fill(byId("tooltip"), ...children);
    tip.hidden = false;
    tip.style.left = "0";
    const fit = (at, size, room) =>
      `${Math.max(4, at + 16 + size < room ? at + 16 : at - 12 - size)}px`;
    const {clientWidth, clientHeight} = document.documentElement;
    set(tip, {
      style: {
        left: fit(event.clientX, tip.offsetWidth, clientWidth),
        top: fit(event.clientY, tip.offsetHeight, clientHeight),
      },
    });
  }

  /* Calls `redraw` when the element's width changes. */
  function onResize(element, redraw) {
    let width = element.clientWidth;
    new ResizeObserver(() => {
      if (element.clientWidth === width) return;
      width = element.clientWidth;
      requestAnimationFrame(redraw);
    }).observe(element);
  }

  return {
    byId,
    set,
    fill,
    refill,
    html,
    svg,
    choice,
    more,
    showTooltip,
    onResize,
    hideTooltip: () => {
      byId("tooltip").hidden = true;
    },
    swatch: (color) => html("i.swatch", {style: {background: `var(--${color})`}}),
  };
})();
const {byId, html, svg} = Dom;
