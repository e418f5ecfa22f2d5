// A Tabulator table of model.content, which is JSON from `serialize_table`. All text is set as text, never as HTML.
// Rows of lines display and edit model.selected. The rows are one tab stop; the arrow keys move between them.
const MAX_UNVIRTUALIZED_ROWS = 60;
const MIN_SEARCHABLE_ROWS = 11;
const collator = new Intl.Collator(undefined, { numeric: true });

// Returns the Tabulator class and its style sheet. They are loaded once for each browser tab, when first needed.
function loadLibrary(urls) {
  return (window.gpvizTabulator ??= (async () => {
    const [script, css] = await Promise.all(urls.map(async (url) => (await fetch(url)).text()));
    const module = { exports: {} };
    new Function("module", "exports", script)(module, module.exports);
    return { Tabulator: module.exports, css };
  })());
}

const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);

// Missing values sort last in both directions.
function compareKeys(a, b, direction) {
  if (a === null || b === null) return ((a === null) - (b === null)) * (direction === "asc" ? 1 : -1);
  return typeof a === "number" ? a - b : collator.compare(a, b);
}

function defineColumn({ heading, texts, keys, is_numeric }, columnIndex) {
  const sortKeys = keys ?? texts;
  return {
    field: `column${columnIndex}`,
    titleFormatter: () => createElement("span", { textContent: heading }),
    formatter: (cell) => createElement("span", { textContent: texts[cell.getData().id] }),
    sorter: (_a, _b, rowA, rowB, _column, direction) =>
      compareKeys(sortKeys[rowA.getData().id], sortKeys[rowB.getData().id], direction),
    hozAlign: is_numeric ? "right" : "left",
    headerHozAlign: is_numeric ? "right" : "left",
    ...measureColumn(heading, texts),
  };
}

// Estimates a column's width from its longest text, since only the visible rows are in the document.
function measureColumn(heading, texts) {
  const getMaxLength = (strings) => strings.reduce((maximum, text) => Math.max(maximum, text.length), 0);
  const textLength = getMaxLength(texts);
  const width = Math.min(Math.max(7.4 * textLength + 18, 8 * getMaxLength(heading.split(" ")) + 28), 260);
  return { minWidth: Math.ceil(width), widthGrow: textLength > 40 ? 8 : 1, cssClass: textLength > 32 ? "long" : "" };
}

export function render({ model }) {
  const root = createElement("div", { className: "linked-table" });
  const searchInput = createElement("input", { type: "search", placeholder: "Search rows", ariaLabel: "Search rows" });
  const countLabel = createElement("span", { className: "hint", role: "status" });
  const searchBar = createElement("div", { className: "search-bar" });
  const style = createElement("style");
  const container = createElement("div");
  searchBar.append(searchInput, countLabel);
  root.append(style, searchBar, container);
  let table, content, selectedIds, foundNames, cursorIndex;

  const isFound = (rowIndex) => [content.lines, content.markers].some((ids) => foundNames.has(ids?.[rowIndex]));
  const formatRow = (element) => {
    const rowIndex = element.dataset.row;
    element.classList.toggle("found", isFound(rowIndex));
    element.classList.toggle("cursor", Number(rowIndex) === cursorIndex);
    if (!content.lines) return;
    element.dataset.line = content.lines[rowIndex];
    element.ariaSelected = selectedIds.has(content.lines[rowIndex]);
  };
  const readHighlights = () => ([selectedIds, foundNames] = [new Set(model.selected), new Set(model.found)]);
  const updateHighlights = () => {
    readHighlights();
    container.querySelectorAll("[data-row]").forEach(formatRow);
  };
  const scrollToFoundRow = () => {
    const row = foundNames.size && table?.initialized && table.getRows("active").findLast((row) => isFound(row.getIndex()));
    if (row) table.scrollToRow(row, "center", true).catch(() => {}); // It rejects while the table is hidden.
  };
  const applySearch = () => {
    const query = searchInput.value.trim().toLowerCase();
    if (query) table.setFilter(({ id }) => content.columns.some(({ texts }) => texts[id].toLowerCase().includes(query)));
    else if (table.getFilters().length) table.clearFilter();
    const total = `${content.row_count.toLocaleString("en")} rows`;
    countLabel.textContent = query ? `${table.getDataCount("active").toLocaleString("en")} of ${total}; the CSV has all` : total;
  };
  const renderTable = async () => {
    root.dataset.busy = 1;
    const { Tabulator, css } = await loadLibrary(model.library_urls);
    style.textContent = `@layer tabulator { ${css} }`; // Rules outside a layer take precedence.
    const getHeading = (field) => content.columns[field.replace("column", "")].heading;
    const sortOrders = table?.initialized ? table.getSorters().map(({ field, dir }) => [getHeading(field), dir]) : [];
    table?.destroy();
    content = JSON.parse(model.content);
    readHighlights();
    searchBar.hidden = content.row_count < MIN_SEARCHABLE_ROWS && !searchInput.value;
    const columns = content.columns.map(defineColumn);
    const element = createElement("div");
    container.replaceChildren(element);
    const newTable = (table = new Tabulator(element, {
      data: Array.from({ length: content.row_count }, (_, id) => ({ id })),
      columns,
      columnDefaults: { headerWordWrap: true, resizable: false, headerSortTristate: true },
      initialSort: sortOrders.flatMap(([heading, dir]) =>
        columns.filter(({ field }) => getHeading(field) === heading).map(({ field }) => ({ column: field, dir })),
      ),
      columnHeaderVertAlign: "bottom",
      layout: "fitColumns",
      maxHeight: "var(--enlarged-height, 340px)",
      renderVertical: content.row_count > MAX_UNVIRTUALIZED_ROWS ? "virtual" : "basic",
      keybindings: false,
      rowFormatter: (row) => {
        row.getElement().dataset.row = row.getIndex();
        formatRow(row.getElement());
      },
    }));
    table.on("tableBuilt", () => {
      if (table !== newTable) return;
      for (const header of element.querySelectorAll(".tabulator-col")) header.tabIndex = 0;
      applySearch();
      scrollToFoundRow();
      root.dataset.busy = 0;
    });
  };
  const toggleLine = (lineId) => {
    if (lineId === undefined) return;
    model.selected = selectedIds.has(lineId) ? model.selected.filter((id) => id !== lineId) : [...model.selected, lineId];
  };
  // The focus stays on the scroll container, because Tabulator removes and recreates the rows' elements.
  const moveCursor = (step) => {
    const rows = table.getRows("active");
    const row = rows[Math.max(rows.findIndex((row) => row.getIndex() === cursorIndex) + step, 0)];
    if (!row) return;
    cursorIndex = row.getIndex();
    updateHighlights();
    table.scrollToRow(row, "center", true).catch(() => {});
  };
  container.addEventListener("click", (event) => toggleLine(event.target.closest("[data-line]")?.dataset.line));
  container.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) moveCursor(step);
    else if (!["Enter", " "].includes(event.key)) return;
    else if (event.target.matches(".tabulator-col")) event.target.click();
    else toggleLine(content.lines?.[cursorIndex]);
    event.preventDefault();
  });
  // Tabulator reuses the elements of rows that were scrolled out of view, with their former highlight.
  new MutationObserver(() => content && updateHighlights()).observe(container, { childList: true, subtree: true });
  searchInput.addEventListener("input", () => table?.initialized && applySearch());
  model.on("content", renderTable);
  model.on("selected", updateHighlights);
  model.on("found", () => (updateHighlights(), scrollToFoundRow()));
  model.on("remove", () => table?.destroy());
  renderTable();
  return root;
}
