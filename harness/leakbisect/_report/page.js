"use strict";
// Filtering, sorting and focus. The page can be read without any of it.

const table = document.querySelector(".overview table");
const rows = [...(table?.tBodies[0].rows ?? [])];
const filter = document.getElementById("filter");
const collator = new Intl.Collator("en", { numeric: true }); // 1.9 before 1.10
const home = document.title;

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" ");
    row.hidden = !words.every((word) => text.includes(word));
  }
  document.getElementById("count").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
}

function sortBy(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = (a, b) => {
    if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent; // empty cells last
    if (a.dataset.order && b.dataset.order) return sign * (a.dataset.order - b.dataset.order);
    return sign * collator.compare(a.textContent, b.textContent);
  };
  const column = heading.cellIndex;
  table.tBodies[0].append(...[...rows].sort((a, b) => compare(a.cells[column], b.cells[column])));
}

// The focus follows the view: to a case's title, and back to the link that led there.
let cameFrom = null;
function followView() {
  const title = document.getElementById(location.hash.slice(1))?.querySelector("h2");
  document.title = title ? title.textContent : home;
  if (title) {
    cameFrom = table.querySelector(`a[href="${CSS.escape(location.hash)}"]`);
    title.focus({ preventScroll: true });
  } else {
    cameFrom?.focus();
  }
}

if (table) {
  for (const heading of table.tHead.rows[0].cells) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    button.addEventListener("click", () => sortBy(heading));
    heading.append(button);
  }
  filter.closest("p").hidden = false;
  filter.addEventListener("input", applyFilter);
  addEventListener("hashchange", followView);
  applyFilter();
  followView();
}
