// Client-side behavior of a served session: the loading bar, browser history, input guards and reconnection.
// compat.js is loaded before this script.
{
  const DOCUMENT_POLL_MS = 200;
  const RECONNECT_POLL_MS = 1000;
  const pageNames = JSON.parse(document.getElementById("page-names").textContent);
  const getPageIndex = (url) => Math.max(pageNames.indexOf(new URL(url, location).searchParams.get("page")), 0);
  const getMenu = () => [...Bokeh.documents[0].all_models].find((model) => model.class_name === "TabMenu").data;
  const addClickHandler = (selector, handler) =>
    addEventListener("click", (event) => hasTarget(event, selector) && handler(), true);

  const hasTarget = (event, selector) => event.composedPath().some((node) => node.matches?.(selector));
  const bundleUrl = document.getElementById("material").getAttribute("href");

  bypassImportShim(bundleUrl);
  acceptDecimalComma();

  addEventListener("click", (event) => {
    // Run becomes Cancel, which the second click of a double click must not press.
    if (event.detail > 1 && hasTarget(event, ".run-button")) event.stopPropagation();
    const isDiscardingData = document.body.hasAttribute("data-unsaved") && hasTarget(event, ".open-project") && hasTarget(event, "input");
    if (isDiscardingData && !confirm("The open project is not saved. Open another one?")) event.preventDefault();
  }, true);

  async function reloadWhenReachable() {
    const response = await fetch(bundleUrl, { method: "HEAD", cache: "no-store" }).catch(() => null);
    if (!response?.ok) return setTimeout(reloadWhenReachable, RECONNECT_POLL_MS);
    document.body.removeAttribute("data-unsaved"); // The server has kept the project, so there is nothing to confirm.
    location.reload();
  }

  // The server updates the menu before it sends the page, so a page switch is complete only when the URL has changed.
  const loadingBarClasses = document.getElementById("loading-bar").classList;
  let isSwitchingPage = false;
  let isTraversingHistory = false; // After Back or Forward, the URL of another page is a stale response.
  const updateLoadingBar = () => {
    isSwitchingPage &&= getPageIndex(location) !== getMenu().active;
    if (!isSwitchingPage) loadingBarClasses.remove("active");
  };
  addClickHandler('[aria-pressed="false"]', () => loadingBarClasses.add("active"));
  addClickHandler('[role="tab"][aria-selected="false"]', () => {
    [isSwitchingPage, isTraversingHistory] = [true, false];
    loadingBarClasses.add("active");
  });

  // The history has one entry for each page visit, not for each change of a control.
  interceptHistoryPush((url, pushEntry, replaceEntry) => {
    if (getPageIndex(url) === getPageIndex(location)) replaceEntry();
    else if (!isTraversingHistory) pushEntry();
    updateLoadingBar();
  });
  addEventListener("popstate", () => {
    isTraversingHistory = true;
    getMenu().active = getPageIndex(location);
  });

  const pollTimer = setInterval(() => {
    const bokehDocument = window.Bokeh?.documents[0];
    if (!bokehDocument) return;
    clearInterval(pollTimer);
    bokehDocument.on_change((event) => event.sync || updateLoadingBar()); // Changes from the server have sync = false.

    const dialog = document.getElementById("connection-lost");
    let isUnloading = false;
    addEventListener("pagehide", () => (isUnloading = true));
    addEventListener("pageshow", (event) => event.persisted && location.reload());
    bokehDocument.on_event("connection_lost", () => {
      if (isUnloading || dialog.open) return;
      dialog.showModal();
      setTimeout(reloadWhenReachable, RECONNECT_POLL_MS);
    });
  }, DOCUMENT_POLL_MS);
}
