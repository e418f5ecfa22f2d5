// Keeps the tab's key and settings in sessionStorage, which no link and no other tab can read.
const STORAGE_PREFIX = "gpviz:";
const readItem = (name) => sessionStorage.getItem(STORAGE_PREFIX + name) ?? "";

function writeItem(name, value) {
  try {
    sessionStorage.setItem(STORAGE_PREFIX + name, value);
  } catch {
    sessionStorage.removeItem(STORAGE_PREFIX + name); // The value exceeds the quota, and the old one is stale.
  }
}

export function render({ model }) {
  // Another link in the same tab starts a new view, unless it and the previous one both show the tab's own data.
  const isContinued =
    performance.getEntriesByType("navigation")[0].type !== "navigate" ||
    readItem("url") === location.href ||
    [location.href, readItem("url")].every((url) => URL.parse(url)?.searchParams.has("data"));
  model.send_msg(isContinued ? { key: readItem("key"), snapshot: readItem("snapshot") } : { key: "", snapshot: "" });
  for (const name of ["key", "snapshot"]) model.on(name, () => writeItem(name, model[name]));
  model.on("has_unsaved_data", () => document.body.toggleAttribute("data-unsaved", model.has_unsaved_data));

  addEventListener("beforeunload", (event) => {
    writeItem("url", location.href);
    // The next request cannot carry the key, so this flag makes the server wait for it before showing a page.
    document.cookie = `${model.reload_cookie}=1; max-age=5; path=/; samesite=strict`;
    if (document.body.hasAttribute("data-unsaved")) event.preventDefault();
  });
}
