// Patches of Panel in the browser, used by shell.js. compat.py holds those that run on the server.

// Imports the module at bundleUrl natively, and gives Panel's import shim that same module.
// Material's bundle has no imports, so the browser can compile it while it downloads. The shim would parse it twice.
function bypassImportShim(bundleUrl) {
  const bundle = import(bundleUrl);
  window.importShim = new Proxy(importShim, {
    apply: (shim, _, args) => (args[0] === bundleUrl ? bundle : shim(...args)),
  });
}

// Sends each history.pushState call to handlePush(url, pushEntry, replaceEntry).
// Panel pushes a history entry for every change of the query string, and has no option to replace the entry instead.
function interceptHistoryPush(handlePush) {
  const pushState = history.pushState.bind(history);
  history.pushState = (...args) => handlePush(args[2], () => pushState(...args), () => history.replaceState(...args));
}

// Turns a comma that is typed or pasted into a decimal input into a point. Material's input would discard the entry.
function acceptDecimalComma() {
  addEventListener("beforeinput", (event) => {
    if (!event.data?.includes(",") || !event.composedPath().some((node) => node.matches?.(".decimal-input"))) return;
    event.preventDefault();
    document.execCommand("insertText", false, event.data.replaceAll(",", "."));
  }, true);
}
