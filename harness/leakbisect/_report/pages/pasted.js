
// Reads packages from whatever was typed or pasted: a name, a line or a whole file. Each is a `name` and a `spec`,
// which is a version, a range or empty.

const NAME = "[A-Za-z0-9_][\\w.-]*";
const ARCHIVE = /([A-Za-z_][\w.-]*?)-(\d[\w.!+%]*?)(?:-[\w.-]+\.whl|\.tar\.gz|\.zip)(?![\w.])/;
const CONDA_BUILD = /(?:^|[/:\s])([A-Za-z_][\w.-]*)-(\d[\w.!+]*)-\w+(?:\.conda|\.tar\.bz2|\s*$)/;
const CLAUSE = "(?:[<>=!~^]=*\\s*)?v?\\d[\\w.*!+-]*";
const REQUIREMENT = new RegExp(`^(${NAME})\\s*(?:\\[.*?\\])?[\\s(:@]*(${CLAUSE}(?:\\s*(?:,|\\|+)\\s*${CLAUSE})*)?(.*)`);
const field = (key, text) => new RegExp(`(?:^|[\\s{,])["']?(?:${key})["']?\\s*[=:]\\s*["']?([^"'\\s,}\\]]+)`, "i").exec(text)?.[1];

// One requirement of pip's or conda's, one row of a listing, or one import.
function requirement(text) {
  text = text.replace(/^[\s│├└─|`+*-]+/, "").replace(/^\S+::/, "").replace(/\(!\)/, "");
  const imported = /^(?:from|import)\s+([\w.]+)/.exec(text);
  if (imported) return { name: imported[1], spec: "" };
  text = text.replace(/^([a-z]+) ([a-z]+)(?= v?\d)/i, "$1.$2"); // two words, as in `scikit learn 1.3`
  const built = CONDA_BUILD.exec(text) ?? /^([A-Za-z_][\w.-]*?)-(\d+\.[\w.!+]*)$/.exec(text);
  if (built) return { name: built[1], spec: built[2] };
  const [, name, spec, rest] = REQUIREMENT.exec(text) ?? [];
  if (!name) return null;
  const installed = field("installed", text);
  if (installed || spec) return { name, spec: installed ?? spec };
  // After a name alone, a marker or an address may follow, but no words: that would be a heading or prose.
  return /^$|^;|^[\w+]+:\/\/|^[<>=!~]/.test(rest) ? { name, spec: /^[<>=!~]/.test(rest) ? rest : "" } : null;
}

// Records with a name and a version on lines of their own, as in locks, JSON and `pip show`.
function records(lines) {
  const found = [];
  let name;
  for (const line of lines.filter((line) => !/^\s*(\w[\w-]* = )?[[{].*\}/.test(line))) {
    if (/^\s*\[\[/.test(line)) name = undefined;
    name = field("name", line) ?? /^\s*"([\w.-]+)": \{/.exec(line)?.[1] ?? name;
    const spec = /^[\s-]*"?version\b/i.test(line) && field("version", line);
    if (name && spec) found.push({ name, spec });
    if (spec) name = undefined;
  }
  return found;
}

// `key = value` in TOML or Python: a list of requirements, or one dependency as Poetry, Pipenv and pixi write it.
function assignment(key, value) {
  if (value.startsWith("[")) return quoted(value);
  if (key === "name") return [{ name: field("name", `name = ${value}`), spec: field("version", value) ?? "" }];
  const spec = /^(?:\{.*?version\s*=\s*)?["']([^"']*)/.exec(value)?.[1] ?? "";
  return /^(version|requires-python)$/.test(key) || /^[a-z]{2}/i.test(spec) ? [] : [{ name: key, spec }];
}

const quoted = (text) => [...text.matchAll(/"([^"]*)"|'([^']*)'/g)].map((match) => requirement(match[1] ?? match[2]));

function inLine(line) {
  const tables = (line.match(/\{[^{}]*/g) ?? []).filter((table) => field("name", table));
  if (tables.length) {
    return tables.map((table) => ({ name: field("name", table), spec: /(?:version|specifier)"?\s*[=:]\s*"(.*?)"/.exec(table)?.[1] ?? "" }));
  }
  const assigned = new RegExp(`^["']?(${NAME})["']?\\s*[=:]\\s*(["'[{].*)`).exec(line);
  if (assigned) return assignment(assigned[1], assigned[2]);
  const command = /(?:\binstall|\badd|^Successfully installed)\s+(?=[\w"'-])(.*)/.exec(line);
  if (command && !/^\S+\s+\d/.test(line)) {
    const words = command[1].replace(/(^|\s)(-[cnprefi]|--[\w-]*(url|channel|name))\s+\S+/g, " ").split(/\s+/);
    return words.filter((word) => !word.startsWith("-")).map((word) => requirement(word.replace(/["']/g, "")));
  }
  if (/^--?[a-z]/.test(line)) return []; // an option of pip's, such as a hash
  if (/^(- )?["']/.test(line)) return quoted(line);
  // Several on one line, as in `numpy==1.16.0, scipy==1.7.0`.
  return line.split(/(?<=\d)(?:,\s*(?=[A-Za-z][\w.-]*[\s<>=~!]+\d)|\s+(?=[A-Za-z][\w.-]*(?:\[.*?\])?[<>=~!]=\d))/).map(requirement);
}

// The lines of a project's file that list dependencies. In a fragment with no headings, that is all of them.
function dependencyLines(lines) {
  let section = "dependencies", key = "dependencies";
  return lines.filter((line) => {
    const heading = /^\[+([\w."-]+)\]+$/.exec(line);
    if (heading) [section, key] = [heading[1], ""];
    else key = /^([\w-]+)(?: = |:(?:\s|$))/.exec(line)?.[1] ?? key;
    const isYamlSetting = /^(channels|variables|prefix)$/.test(key) || /^(name:|(- )?[\w-]+:$)/.test(line);
    return !heading && !isYamlSetting && /dependenc|packages?$/.test(`${key} ${section}`);
  });
}

function readPackages(text) {
  const lines = text.split(/[\r\n]+/).map((line) => line.replace(/(^|\s)#.*|\\\s*$/, "").trim());
  const locked = /^\[(project|tool\.poetry)\]/m.test(text) ? [] : records(lines);
  const archive = (line) => {
    const match = ARCHIVE.exec(line) ?? (/\.conda|\.tar\.bz2/.test(line) && CONDA_BUILD.exec(line));
    return match && { name: match[1], spec: match[2].replace(/%2B/i, "+") };
  };
  const found = locked.length
    ? [...locked, ...lines.filter((line) => /^- conda:/.test(line)).map(archive)]
    : dependencyLines(lines).flatMap((line) => archive(line) || inLine(line));
  const named = found.filter((entry) => entry?.name).map(({ name, spec }) => ({ name, spec: spec.replace(/\s+|^[*=]+$|^v(?=\d)/g, "") }));
  return [...new Map(named.map((entry) => [`${folded(entry.name)} ${entry.spec}`, entry])).values()];
}
