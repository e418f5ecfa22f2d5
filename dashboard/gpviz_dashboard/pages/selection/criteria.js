// Edits model.rows: the direction, weight and culling limits of each trait. Trait names are inserted only as text.
export function render({ model }) {
  const root = document.createElement("div");
  const createElement = (tag, properties, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  };
  const createField = (trait, caption, value, properties) => {
    const input = createElement("input", { type: "number", step: "any", value: value ?? "", ...properties });
    input.setAttribute("aria-label", `${trait}: ${caption.toLowerCase()}`);
    return { input, label: createElement("label", {}, caption, input) };
  };
  const readNumber = ({ input }) => (Number.isFinite(input.valueAsNumber) ? input.valueAsNumber : null);

  let rowReaders = [];
  let renderedJson = "";
  const sendRows = () => {
    const rows = rowReaders.map((readRow) => readRow());
    renderedJson = JSON.stringify(rows);
    model.rows = rows;
  };
  const createRow = ([trait, isLowerBetter, weight, minimum, maximum]) => {
    const directionButton = createElement("button", { title: "Switch between higher and lower" });
    const setDirection = (isLower) => {
      isLowerBetter = isLower;
      directionButton.textContent = isLower ? "▼ Lower" : "▲ Higher";
      directionButton.setAttribute("aria-label", `${trait}: ${isLower ? "lower" : "higher"} is better`);
    };
    directionButton.onclick = () => {
      setDirection(!isLowerBetter);
      sendRows();
    };
    setDirection(isLowerBetter);
    const weightField = createField(trait, "Weight", weight, { min: 0 });
    const fields = [
      weightField,
      createField(trait, "At least", minimum, { placeholder: "any" }),
      createField(trait, "At most", maximum, { placeholder: "any" }),
    ];
    rowReaders.push(() => {
      if (readNumber(weightField) < 0) setDirection(true);
      weightField.input.value = Math.abs(readNumber(weightField) ?? 0);
      return [trait, isLowerBetter, ...fields.map(readNumber)];
    });
    const header = createElement("div", { className: "header" }, createElement("b", {}, trait), directionButton);
    return createElement("div", { className: "trait" }, header, ...fields.map((field) => field.label));
  };
  const renderRows = () => {
    if (JSON.stringify(model.rows) === renderedJson) return; // Rebuilding after the user's own edit would move the focus.
    renderedJson = JSON.stringify(model.rows);
    rowReaders = [];
    root.replaceChildren(...model.rows.map(createRow));
  };
  root.addEventListener("change", sendRows);
  model.on("rows", renderRows);
  renderRows();
  return root;
}
