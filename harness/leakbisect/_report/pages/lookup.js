
// "Is my version affected?" The answers were worked out with the page; this finds where a version falls among them.

const VERSION = new RegExp(
  "^v?(?:(\\d+)!)?(\\d+(?:\\.\\d+)*)(?:[-_.]?(alpha|a|beta|b|preview|pre|c|rc)[-_.]?(\\d*))?" +
    "(?:-(\\d+)|[-_.]?(?:post|rev|r)[-_.]?(\\d*))?(?:[-_.]?dev[-_.]?(\\d*))?(?:\\+[a-z0-9]+(?:[-_.][a-z0-9]+)*)?$",
);

// As PEP 440 orders versions. A local part, such as +cpu, is a build of the same release.
function parseVersion(text) {
  const match = VERSION.exec(text.toLowerCase());
  if (!match) return null;
  const [, epoch, release, phase, pre, dashed, named, dev] = match;
  const post = dashed ?? named;
  const isBareDev = !phase && post === undefined && dev !== undefined;
  const stage = phase ? ({ a: 0, b: 1 }[phase[0]] ?? 2) : isBareDev ? -1 : 3;
  return {
    release: [epoch ?? 0, ...release.split(".")].map(Number),
    suffix: [stage, pre ?? 0, post ?? -1, dev ?? Number.MAX_VALUE].map(Number),
  };
}

function compareVersions(a, b) {
  for (const part of ["release", "suffix"]) {
    for (let at = 0; at < Math.max(a[part].length, b[part].length); at++) {
      const difference = (a[part][at] ?? 0) - (b[part][at] ?? 0);
      if (difference) return difference;
    }
  }
  return 0;
}

// The one version that a spec names, or else null. `=1.16` is conda's for 1.16.*, and Python 3.12 has many patches.
function pinned(name, spec) {
  const [, operator, text] = /^(=*)(.*)$/.exec(spec);
  const version = parseVersion(text);
  return version && (version.release.length > 3 || (operator !== "=" && name !== "python")) ? version : null;
}

// A range as a test of a version, with the versions that it names. Null if it is none of pip's, conda's or Poetry's.
function parseRange(spec) {
  const bounds = [];
  const parseClause = (clause) => {
    const [, operator, text, star] = /^([<>=!~^]*)(.*?)(\.?\*)?$/.exec(clause);
    const bound = parseVersion(text);
    if (!bound) return null;
    bounds.push(text);
    const parts = bound.release.length;
    return (version) => {
      const order = compareVersions(version, bound);
      const shares = (count) => bound.release.slice(0, count).every((part, at) => part === (version.release[at] ?? 0));
      const kept = { "~=": parts - 1, "~": Math.min(parts, 3), "^": bound.release.findIndex(Boolean) + 1 }[operator];
      const differs = star ? !shares(parts) : order !== 0;
      const compared = { "<": order < 0, "<=": order <= 0, ">": order > 0, ">=": order >= 0, "!=": differs }[operator];
      return compared ?? (kept ? order >= 0 && shares(kept) : shares(parts));
    };
  };
  const choices = spec.split(/\|+/).map((choice) => choice.split(",").map(parseClause));
  if (choices.flat().includes(null)) return null;
  return { bounds, allows: (version) => choices.some((tests) => tests.every((test) => test(version))) };
}

const form = document.querySelector(".lookup");
const known = form && JSON.parse(form.nextElementSibling.textContent);
const releasesOf = (timeline) => timeline.releases.split(" ").filter(Boolean);

// `said` has an answer for what is before the first release, and then for each release and what follows it.
function saidOf(timeline, version) {
  const wanted = timeline.byMinor ? parseVersion(version.release.slice(1, 3).join(".")) : version;
  const orders = (timeline.parsed ??= releasesOf(timeline).map(parseVersion)).map((each) => compareVersions(each, wanted));
  return known.sentences[timeline.said[2 * orders.filter((order) => order < 0).length + orders.includes(0)]];
}

// The packages that a name may mean, the likeliest first: itself, other builds of it, and what is imported by that name.
function packagesFor(typed) {
  const stem = (name) =>
    name.replace(/^(python|intel)-(?=.)|(-(python|cpu|gpu|ce|base|binary|headless|essentials))+$/g, "").replace(/-/g, "");
  for (const parts = typed.split("."); parts.length; parts.pop()) {
    const name = folded(parts.join("."));
    const meant = Object.hasOwn(known.otherNames, name) ? [name, known.otherNames[name]] : [name];
    const found = known.packages.filter((each) => meant.map(stem).includes(stem(each.name)));
    const rank = (each) => (meant.includes(each.name) ? meant.indexOf(each.name) : meant.length);
    if (found.length) return found.sort((a, b) => rank(a) - rank(b));
  }
  return [];
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}
const paragraph = (...parts) => element("p", {}, ...parts);
const code = (text) => element("code", {}, text);
const list = (items) => items.length > 0 && element("ul", {}, ...items);
const fold = (summary, ...parts) => element("details", {}, element("summary", {}, summary), ...parts);
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const toDo = (...parts) => paragraph(element("strong", {}, "What to do: "), ...parts);
const checkOwnUse = () => [
  "If memory grows, check your own use: ", code("leakbisect your_script.py"),
  document.getElementById("-tool") && element("span", {}, " (", element("a", { href: "#-tool" }, "get the tool"), ")"),
];

// For each level, the worst first: its label, and what it says of a release, given in how many cases it holds.
const LEVELS = {
  affected: ["Affected", (count) => `has ${plural(count, "known leak")}.`],
  peak: ["Higher peak", () => "needs more memory for the same work than earlier releases did."],
  leaked: ["Leaks", (count) => `leaked when it was measured, in ${plural(count, "case")}.`],
  mixed: ["Depends", () => "leaked in some set-ups that were measured, and not in others."],
  maybe: ["May be affected", (count) => `may have ${plural(count, "known leak")}.`],
  open: ["May be affected", () => "was not measured, but the nearest release that was is affected."],
  older: ["No known leak", () => "is outside every known window, though a leak may be older than the releases measured."],
  outside: ["No known leak", () => "is outside every known window."],
  clear: ["Not affected", (count) => `was measured in ${count === 1 ? "its one case" : `all ${count} of its cases`}.`],
};
const rankOf = (level) => Object.keys(LEVELS).indexOf(level);
const worst = (levels) => Object.keys(LEVELS).find((level) => levels.includes(level));
const isConcern = (level) => rankOf(level) >= 0 && rankOf(level) < rankOf("older");
const outcome = (level, label = LEVELS[level][0]) => element("strong", { className: `outcome ${level}` }, `${label}:`);
const lead = (level, text, label) => element("p", { className: "lead" }, outcome(level, label), ` ${text}`);
const nothingToDo = () => toDo("Nothing to change. ", ...checkOwnUse());
const caseItem = (found, text, use = found.use) =>
  element("li", {}, element("a", { href: found.page }, found.name), use ? ` (${use}). ` : ": ", text);

function adviceOn(found, version, level, cases) {
  const [advice, pin] = saidOf(found.advice, version);
  const own = level === "maybe" ? [] : cases.map((each) => each.advice).filter(Boolean);
  const caveat = advice?.startsWith("Go back") ? "If you use it as below: " : ""; // an old release has its own costs
  if (pin) return toDo(caveat + advice, " Pin: ", code(pin));
  return own.length ? toDo([...new Set(own)].join(" ")) : toDo(advice && `${advice} `, ...checkOwnUse());
}

// An answer has a `level`, a `title`, a `head` of one line and what to do, and the `reasons` for that.
function aboutRelease(found, title, version) {
  const said = found.cases.map((each) => [each, ...saidOf(each, version)]).sort((a, b) => rankOf(a[1]) - rankOf(b[1]));
  const level = said[0][1];
  const alike = said.filter((one) => one[1] === level).map(([each]) => each);
  const hasWindow = found.cases.some((each) => each.hasWindow);
  const [shown, clear, rest] = [[], [], []];
  for (const [each, own, text, isRemainder] of said) {
    const item = caseItem(each, text, isRemainder ? "" : each.use);
    if (isConcern(own) && own !== level) item.prepend(outcome(own), " ");
    (isConcern(own) || (own === level && (own !== "outside" || !hasWindow)) ? shown : own === "clear" ? clear : rest).push(item);
  }
  const unblamed = level === "affected" ? said.filter((one) => one[1] === "leaked") : [];
  let words = LEVELS[level][1](alike.length + unblamed.length);
  if (level === "outside") {
    const measured = clear.length ? `was measured in ${clear.length} of its ${said.length} cases` : "was not measured";
    words = hasWindow ? `${words} It ${measured}.` : `${measured}, and no window is known for ${found.name}.`;
  }
  const reasons = [
    list(shown),
    clear.length > 0 && fold(`Measured, and not affected, in ${plural(clear.length, "case")}`, list(clear)),
    rest.length > 0 && fold(`Not measured in ${plural(rest.length, "case")}`, list(rest)),
  ];
  const step = isConcern(level) ? adviceOn(found, version, level, alike) : hasWindow ? nothingToDo() : toDo(...checkOwnUse());
  const label = level === "outside" && !hasWindow && !clear.length ? "Not known" : undefined;
  return { level, title, head: [lead(level, `${title} ${words}`, label), step], reasons };
}

function aboutRange(found, title, range) {
  const releases = [...range.bounds, ...found.cases.flatMap(releasesOf)].map(parseVersion).filter(range.allows);
  const levelIn = (cases, versions) => worst(cases.flatMap((each) => versions.map((one) => saidOf(each, one)[0])));
  const cases = found.cases.filter((each) => isConcern(levelIn([each], releases)));
  const reasons = [list(cases.map((each) => caseItem(each, each.summary)))];
  if (!cases.length) {
    return { level: "outside", title, head: [lead("outside", `${title} is outside every known window.`), nothingToDo()], reasons };
  }
  if (releases.every((release) => levelIn(cases, [release]) === "affected")) {
    const step = adviceOn(found, releases.sort(compareVersions).at(-1), "affected", cases);
    return { level: "affected", title, head: [lead("affected", `${title} allows only releases with a known leak.`), step], reasons };
  }
  const step = toDo("Look up the version that is installed, which ", code(found.name === "python" ? "python --version" : "pip freeze"), " prints.");
  return { level: "maybe", title, head: [lead("maybe", `${title} is a range, and allows releases that are affected.`), step], reasons };
}

function about(found, { name, spec }) {
  const version = pinned(found.name, spec), range = parseRange(spec);
  const typed = folded(name) === found.name ? "" : ` (for ${name})`;
  if (version) return aboutRelease(found, `${found.name} ${spec.replace(/^=+/, "")}${typed}`, version);
  if (range) return aboutRange(found, `${found.name}${/^\d/.test(spec) ? " " : ""}${spec}${typed}`, range);
  const example = [found.name, ...found.cases.flatMap(releasesOf).slice(-1)].join("==");
  const text = spec ? `“${spec}” is not a version.` : `${found.name}${typed} has ${plural(found.cases.length, "case")}.`;
  const head = [lead("bare", text, "Which version"), toDo("Add the version, as in ", code(example))];
  return { level: "bare", title: found.name, head, reasons: [list(found.cases.map((each) => caseItem(each, each.summary)))] };
}

// An answer for each package that the name may mean. A build for another device has the same code, so the worst leads.
function answersTo(entry, isRelevant = () => true) {
  const packages = packagesFor(entry.name).map((found) => ({ ...found, cases: found.cases.filter(isRelevant) }));
  const answers = packages.filter((found) => found.cases.length).map((found) => ({ name: found.name, ...about(found, entry) }));
  const isSame = (answer) => answer.name.replace(/-[cg]pu$/, "") === answers[0].name.replace(/-[cg]pu$/, "");
  const leading = answers.filter((answer) => isSame(answer) && isConcern(answer.level));
  return [...new Set([...leading.sort((a, b) => rankOf(a.level) - rankOf(b.level)), ...answers])];
}

function aboutOne(entry) {
  const [first, ...others] = answersTo(entry);
  if (first) {
    const builds = others.filter((other) => isConcern(other.level) || other.level === "bare");
    const also = builds.map((other) => element("div", { className: "also" }, ...other.head, ...other.reasons));
    return [...first.head, ...first.reasons, ...also];
  }
  const name = folded(entry.name);
  const similar = known.packages.map((each) => each.name).filter((other) => other.includes(name) || (other.length > 3 && name.includes(other)));
  return [
    lead("unknown", "no case here is about it, so it may or may not leak.", `Nothing is known of ${entry.name}`),
    toDo(...checkOwnUse()),
    similar.length > 0 && paragraph(`Similar names: ${similar.sort().slice(0, 8).join(", ")}.`),
  ];
}

function aboutMany(entries) {
  const names = entries.map((entry) => folded(entry.name));
  const isRelevant = (each) => !each.companions.length || each.companions.some((name) => names.includes(name));
  const answers = entries.map((entry) => answersTo(entry, isRelevant)[0] ?? { level: "unknown", title: entry.name });
  for (const answer of answers) if (answer.level === "older") answer.level = "outside";
  const concerns = answers.filter((answer) => isConcern(answer.level)).sort((a, b) => rankOf(a.level) - rankOf(b.level));
  const level = concerns[0]?.level ?? "outside";
  const share = (count) => `${count} of ${entries.length} packages`;
  const count = (wanted) => answers.filter((answer) => answer.level === wanted).length;
  const others = concerns.length - count("affected");
  const opening = count("affected")
    ? lead(level, `${share(count("affected"))} ${count("affected") === 1 ? "has" : "have"} a known leak${others ? `, and ${others} more ${others === 1 ? "needs" : "need"} a look` : ""}.`)
    : others
      ? lead(level, `${share(others)} ${others === 1 ? "needs" : "need"} a look.`)
      : count("unknown") + count("bare") < entries.length
        ? lead(level, `none in the ${share(count("outside") + count("clear"))} that could be looked up.`)
        : lead("unknown", `none of these ${entries.length} packages could be looked up.`, "Nothing is known");
  const groups = { clear: "Measured, and not affected", outside: "Outside every known window", bare: "No version given", unknown: "Nothing is known" };
  return [
    opening,
    concerns.length ? toDo("Follow the advice on each, below.") : toDo(...checkOwnUse()),
    ...concerns.map((answer) => element("div", { className: "also" }, ...answer.head, answer.reasons[0])),
    ...Object.entries(groups).filter(([group]) => count(group)).map(([group, words]) => {
      const titles = answers.filter((answer) => answer.level === group).map((answer) => answer.title);
      return fold(`${words}: ${plural(titles.length, "package")}`, paragraph(titles.join(", ")));
    }),
  ];
}

function lookUp(text) {
  const entries = readPackages(text);
  if (entries.length) return entries.length === 1 ? aboutOne(entries[0]) : aboutMany(entries);
  return text.trim() ? [paragraph("No package could be read from that. Write it like ", code("name==1.2.3"))] : [];
}

if (form) {
  const update = () => form.querySelector("[role=status]").replaceChildren(...lookUp(form.elements.packages.value).filter(Boolean));
  form.addEventListener("input", update);
  addEventListener("pageshow", update); // after Back, when the browser has put the text back
  form.hidden = false;
}
