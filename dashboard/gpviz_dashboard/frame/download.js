// Buttons that request a file from the server, and save each file that it sends.
// A button with `choices` opens a menu, in which each group has a label and one button for each choice.
const createElement = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};

function saveFile({ name, content }) {
  const bytes = Uint8Array.from(atob(content), (character) => character.charCodeAt(0));
  const link = createElement("a", { href: URL.createObjectURL(new Blob([bytes])), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// Shows the enclosing card in the top layer, which needs no change to the page's layout. Escape closes it.
function toggleEnlargement(button) {
  let card = button;
  while (!card.classList.contains("figure-card")) card = card.getRootNode().host;
  if (card.popover) return card.hidePopover();
  const listener = new AbortController();
  const handleToggle = ({ newState }) => {
    button.textContent = newState === "open" ? "Close" : "Enlarge";
    if (newState === "open") return;
    card.popover = null;
    listener.abort();
  };
  card.addEventListener("toggle", handleToggle, { signal: listener.signal });
  card.popover = "auto";
  card.showPopover();
}

export function render({ model }) {
  const root = createElement("div", { className: `buttons ${model.variant}` });
  const createRequestButton = (label, key, properties = {}) => {
    const onclick = (event) => {
      event.target.closest("[popover]")?.hidePopover();
      root.ariaBusy = true;
      model.send_msg(key);
    };
    return createElement("button", { textContent: label, onclick, ...properties });
  };
  const createMenu = (label, choices) => {
    const groups = Object.entries(choices).flatMap(([groupLabel, keys]) => [
      createElement("span", {}, groupLabel),
      ...Object.entries(keys).map(([text, key]) => createRequestButton(text, key, { ariaLabel: `${text}, ${groupLabel}` })),
    ]);
    const menu = createElement("div", { popover: "auto", className: "menu" }, ...groups);
    const button = createElement("button", { textContent: label, popoverTargetElement: menu });
    button.onclick = () => {
      const { top, right } = button.getBoundingClientRect();
      menu.style.inset = `auto ${Math.max(innerWidth - right, 0)}px ${innerHeight - top}px auto`;
    };
    return [button, menu];
  };
  const renderButtons = () => {
    const buttons = model.buttons.flatMap(({ label, key, choices }) =>
      choices ? createMenu(label, choices) : [createRequestButton(label, key)],
    );
    const onclick = (event) => toggleEnlargement(event.target);
    const enlargeButtons = model.can_enlarge ? [createElement("button", { textContent: "Enlarge", onclick })] : [];
    root.replaceChildren(...enlargeButtons, ...buttons);
  };
  model.on("msg:custom", (message) => {
    root.ariaBusy = false;
    if (message.name) saveFile(message);
  });
  model.on("buttons", renderButtons);
  renderButtons();
  return root;
}
