"use strict";
// The filter of the cases. The page can be read without it.

// Package names are the same in any case, and with `_` or `.` for `-`.
const folded = (text) => text.toLowerCase().replace(/[-_.]+/g, "-");
const filter = document.querySelector(".filter");

function applyFilter() {
  const terms = folded(filter.elements.words.value).match(/\S+/g) ?? [];
  // An option's value lists its cases, so a choice never depends on the words in a row.
  const chosen = [...filter.querySelectorAll("select")].filter((menu) => menu.value).map((menu) => menu.value.split(" "));
  const matches = (name, ...parts) => {
    const text = folded(parts.map((part) => part.textContent).join(" "));
    return chosen.every((names) => names.includes(name)) && terms.every((term) => text.includes(term));
  };
  for (const group of document.querySelectorAll(".package")) {
    const heading = group.querySelector("h3");
    const own = [...group.querySelectorAll("tbody tr")];
    for (const row of own) row.hidden = !matches(row.querySelector("a").id, heading, ...row.cells);
    group.hidden = own.length ? own.every((row) => row.hidden) : !matches("", heading);
  }
  const rows = [...document.querySelectorAll(".package tbody tr")];
  document.querySelector(".count").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} cases`;
}

if (filter) {
  filter.hidden = false;
  filter.addEventListener("input", applyFilter);
  filter.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("pageshow", applyFilter);
}
