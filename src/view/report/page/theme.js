/* The theme follows the system, unless the reader has chosen the other one with #theme. */
const Theme = (() => {
  const KEY = "heapsamp-theme";

  /* A sandboxed page has no storage, and then forgets the choice. */
  function withStorage(use) {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  }

  function start() {
    const system = matchMedia("(prefers-color-scheme: dark)");
    const systemTheme = () => (system.matches ? "dark" : "light");
    let chosen = withStorage((storage) => storage.getItem(KEY));
    const isDark = () => (chosen ?? systemTheme()) === "dark";
    const apply = () => {
      document.documentElement.dataset.theme = isDark() ? "dark" : "light";
      byId("theme").textContent = isDark() ? "Light theme" : "Dark theme";
    };
    byId("theme").addEventListener("click", () => {
      const other = isDark() ? "light" : "dark";
      chosen = other === systemTheme() ? null : other;
      withStorage((storage) => (chosen ? storage.setItem(KEY, chosen) : storage.removeItem(KEY)));
      apply();
    });
    system.addEventListener("change", apply);
    apply();
  }

  return {start};
})();
