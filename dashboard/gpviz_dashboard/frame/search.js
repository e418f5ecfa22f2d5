// A search box that suggests names from the server, followed by a removable chip for each name in model.found.
const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);

export function render({ model }) {
  const root = createElement("form", { className: "search-box", role: "search" });
  const label = "Find a line or marker";
  const input = createElement("input", { type: "search", placeholder: label, ariaLabel: label, autocomplete: "off" });
  const suggestions = createElement("datalist", { id: "suggestions" });
  const chips = createElement("span", { className: "chips" });
  const status = createElement("span", { className: "hint", role: "status" });
  input.setAttribute("list", suggestions.id);
  root.append(status, chips, input, suggestions);

  const submitQuery = () => input.value.trim() && model.send_msg({ action: "find", text: input.value });
  root.addEventListener("submit", (event) => (event.preventDefault(), submitQuery()));
  input.addEventListener("input", (event) => {
    status.textContent = "";
    const isSuggestion = !event.inputType || event.inputType === "insertReplacementText";
    if (isSuggestion) submitQuery();
    else model.send_msg({ action: "suggest", text: input.value });
  });
  model.on("msg:custom", ({ names, message, found_text }) => {
    suggestions.replaceChildren(...names.map((value) => createElement("option", { value })));
    status.textContent = message;
    if (found_text === input.value) input.value = "";
  });
  const renderChips = () => {
    const createChip = (name) => {
      const onclick = () => model.send_msg({ action: "remove", text: name });
      return createElement("button", { type: "button", textContent: `${name} ×`, ariaLabel: `Remove ${name}`, onclick });
    };
    chips.replaceChildren(...model.found.map(createChip));
  };
  model.on("found", renderChips);
  renderChips();
  return root;
}
